// A fixture that runs a function in each of the ways that the library offers.
#pragma once

#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include <support/matchers.h>
#include <support/scratch_folder.h>

namespace limpid::test {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

/// Distinct values between 0.3 and 1.7.
inline Tensor wave(const Dims& sizes, double phase = 0) {
  return (arange(product(sizes), kFloat64).view(sizes) * 1.7 + phase).sin() * 0.7 + 1;
}

/// All that a caller can see of a call: its results, its inputs, and then the inputs' gradients.
inline Tensors observe(const Function& function, const Tensors& models, bool with_gradients) {
  Tensors leaves, inputs;
  for (const Tensor& model : models) {
    leaves.push_back(model.clone().requires_grad_(with_gradients && model.is_floating_point()));
    inputs.push_back(leaves.back().clone());
  }
  Tensors seen = function(inputs);
  seen.insert(seen.end(), inputs.begin(), inputs.end());
  if (!with_gradients) return seen;
  Tensor total = zeros({}, kFloat64);
  for (const Tensor& each : seen) {
    if (each.requires_grad()) total = total + (each * wave(each.sizes(), 2)).sum();
  }
  total.backward();
  for (const Tensor& leaf : leaves) {
    seen.push_back(leaf.grad().defined() ? leaf.grad() : zeros_like(leaf));
  }
  return seen;
}

inline void expect_same(const Tensors& got, const Tensors& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(got[i].sizes(), expected[i].sizes()) << "tensor " << i;
    EXPECT_EQ(got[i].requires_grad(), expected[i].requires_grad()) << "tensor " << i;
    EXPECT_TRUE(allclose(got[i], expected[i])) << i << ": " << got[i] << " vs " << expected[i];
  }
}

class EveryWay : public ::testing::TestWithParam<std::string> {
 protected:
  static Function in_this_way(const Function& function) {
    const std::string& way = GetParam();
    if (way == "eager") return function;
    if (way == "mutations") return functionalize(function, Remove::Mutations);
    if (way == "mutations_and_views") return functionalize(function, Remove::MutationsAndViews);
    if (way == "compiled") return compile(function);
    if (way == "frozen") return compile(function, {.frozen = true});
    return [function, saves = way == "saved"](const Tensors& inputs) {
      if (!saves) return export_program(function, inputs)(inputs);
      const ScratchFolder folder;
      save_program(folder.path() / "program", export_program(function, inputs));
      return load_program(folder.path() / "program")(inputs);
    };
  }

  /// With and without gradients, and once on Meta.
  static void expect_like(const Function& plain, const Function& function, const Tensors& inputs) {
    for (const bool with_gradients : {false, true}) {
      expect_same(observe(in_this_way(function), inputs, with_gradients),
                  observe(plain, inputs, with_gradients));
    }
    if (GetParam() != "eager") return;
    Tensors metas;
    for (const Tensor& input : inputs) metas.push_back(input.to(kMeta));
    const Tensors expected = observe(plain, inputs, true);
    const IncludeGuard on_meta(Key::Meta);
    EXPECT_TRUE(std::ranges::equal(observe(function, metas, true), expected, {}, &Tensor::sizes,
                                   &Tensor::sizes));
  }

  /// The message, having checked that the inputs are as they were.
  static std::string refusal_of(const Function& function, const Tensors& models) {
    Tensors inputs;
    for (const Tensor& model : models) inputs.push_back(model.clone());
    const std::string message = refusal([&] { in_this_way(function)(inputs); });
    expect_same(inputs, models);
    return message;
  }
};

inline auto every_way() {
  return ::testing::Values("eager", "mutations", "mutations_and_views", "exported", "saved",
                           "compiled", "frozen");
}
inline std::string way_name(const ::testing::TestParamInfo<std::string>& info) {
  return info.param;
}

inline std::vector<std::string> names_in(const Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Node* node : graph.nodes()) names.push_back(node->name());
  return names;
}

}  // namespace limpid::test
