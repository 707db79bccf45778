// A program checks only what its result depends on.
#include <limpid/graph/control_flow.h>

#include "every_way.h"

namespace limpid::test {
namespace {

/// Captures on `examples`, in each way that keeps a program, and compares a call with eager mode.
void expect_accepted(const Function& function, const Tensors& examples,
                     const std::function<Tensors()>& inputs) {
  const ScratchFolder folder;
  const auto program = export_program(function, examples);
  save_program(folder / "program", program);
  const auto seen = [&](const Function& way) {
    Tensors all = inputs();
    const Tensors results = way(all);
    all.insert(all.end(), results.begin(), results.end());
    return all;
  };
  for (const Function& way :
       {Function(program), Function(compile(program)), Function(load_program(folder / "program")),
        Function(functionalize(Function(program)))}) {
    expect_same(seen(way), seen(function));
  }
}

Tensor transposed() { return wave({3, 2}).t(); }

TEST(Checks, StrideOfADimensionOfSizeOneIsFree) {
  expect_accepted([](const Tensors& in) { return Tensors{in[0].add_(1).view(-1)}; }, {wave({1, 1})},
                  [] {
                    return Tensors{wave({1, 6}).narrow(1, 3, 1)};
                  });
  const auto next = compile([](const Tensor& token) { return token * 2; }, {.frozen = true});
  Tensor tokens = ones({1, 1});
  for (int i = 0; i < 4; ++i) tokens = cat({tokens, next(tokens.narrow(1, i, 1))}, 1);
  EXPECT_THAT(tokens, HasValues({1, 2, 4, 8, 16}));
  EXPECT_EQ(next.captures(), 1);
}

TEST(Checks, InputThatIsUsedByValueMayHaveAnyLayout) {
  const Tensor w = wave({3, 3});
  const Function model = [&](const Tensors& in) {
    return Tensors{matmul((in[0] - 1).div_(2), w).flatten().relu_(), in[0].reshape(-1).cumsum(0)};
  };
  expect_accepted(model, {wave({2, 3})}, [] { return Tensors{transposed()}; });
  expect_accepted(model, {wave({2, 3})}, [] { return Tensors{wave({3}).expand({2, 3})}; });
  expect_accepted(model, {transposed()}, [] { return Tensors{wave({2, 3})}; });
  expect_accepted([](const Tensors& in) { return Tensors{in[0][1].mul_(in[0][0]).sum()}; },
                  {wave({2, 3})}, [] { return Tensors{transposed()}; });
}

TEST(Checks, GradientReachesAnInputWithAnotherLayout) {
  const auto function = [](const Tensor& x) { return (x * x).reshape(-1).cumsum(0).sum(); };
  const auto program = export_program(function, wave({2, 3}).requires_grad_());
  const Tensor x = transposed().requires_grad_();
  for (const Tensor& loss : {program(x), compile(program)(x)}) {
    expect_same(autograd::grad({loss}, {x}), autograd::grad({function(x)}, {x}));
  }
}

TEST(Checks, LayoutIsCheckedWhereItDecidesWhatIsShared) {
  const std::function<Tensor(const Tensor&)> functions[]{
      [](const Tensor& x) { return x.contiguous().add_(1).sum(); },
      [](const Tensor& x) { return x.contiguous(); },
      [](const Tensor& x) { return x.flatten(); },
      [](const Tensor& x) { return x[0]; },
      [](const Tensor& x) { return (x * 2).as_strided({2}, {1}) * 1; },
      [](const Tensor& x) {
        Tensor y = x * 2;
        y.reshape(-1).zero_();
        return y;
      },
      [](const Tensor& x) {
        const auto clear = [&] { x.reshape(-1).zero_(); };
        return cond(x.sum() > 0, clear, clear), x * 1;
      }};
  for (const auto& function : functions) {
    EXPECT_THAT(refusal([&] {
                  export_program(function, wave({2, 3}))(transposed());
                }),
                HasSubstr("to have strides [3, 1]"));
    EXPECT_THAT(refusal([&] {
                  export_program(function, transposed())(wave({2, 3}));
                }),
                HasSubstr("to have strides [1, 2]"));
  }
  const auto program = export_program([](const Tensor& x) { x.add_(1); }, zeros(2));
  EXPECT_THAT(refusal([&] { program(zeros(1).expand(2)); }), HasSubstr("to have strides [1]"));
}

TEST(Checks, InputsThatAreOnlyReadMayShareAStorageOrNot) {
  const Function difference = [](const Tensors& in) { return Tensors{in[0] - in[1] * 2}; };
  const auto apart = [] { return Tensors{wave({3}), wave({3}, 1)}; };
  const auto rows = [] { return wave({2, 3}).unbind(0); };
  const auto columns = [] { return wave({3, 2}).unbind(1); };
  expect_accepted(difference, apart(), rows);
  expect_accepted(difference, apart(), [] { return Tensors(2, wave({3})); });
  expect_accepted(difference, rows(), apart);
  expect_accepted(difference, rows(), columns);
}

TEST(Checks, SharingIsCheckedWhereAWriteOrAGradientShowsIt) {
  const Tensor x = ones(2), w = ones(2, requires_grad());
  const auto writing = export_program(
      [](const Tensor& a, const Tensor& b, const Tensor& c) { return a + b + c.add_(1); },
      {ones(2), ones(2), ones(2)});
  EXPECT_THAT(writing(x, x, ones(2)), HasValues({4, 4}));
  EXPECT_THAT(refusal([&] { writing(x, x, x); }), HasSubstr("not to share a storage"));
  const auto slope = export_program(
      [](const Tensor& a, const Tensor& b) { return autograd::grad({(a * b).sum()}, {a})[0]; },
      {w, ones(2, requires_grad())});
  EXPECT_THAT(refusal([&] { slope(w, w); }), HasSubstr("not to share a storage"));
}

TEST(Checks, ThousandsOfWeightsInOneBufferAreWrittenUnlessTwoOverlap) {
  constexpr int kCount = 2000;
  std::vector<float> file(2 * kCount);
  Tensors weights;
  for (int i = kCount; i-- > 0;) weights.push_back(from_blob(&file[2 * i], {2}));
  const auto step = [](const Tensors& all) {
    for (const Tensor& each : all) each.add_(1);
  };
  const auto program = export_program(step, std::tuple(weights));
  program(weights);
  EXPECT_EQ(std::ranges::count(file, 1), 2 * kCount);
  weights[5] = from_blob(&file[1001], {2});
  EXPECT_THAT(refusal([&] { program(weights); }), HasSubstr("lie over the same memory"));
}

TEST(Checks, TwoExamplesWithTheSameElementsDoNotStandForEachOtherLater) {
  const auto frozen = compile(std::minus<Tensor>(), {.frozen = true});
  const Tensor example = ones({1});
  frozen(example, example[0]);
  EXPECT_THAT(frozen(full({1}, 5.0), ones({})), HasValues({4}));
}

}  // namespace
}  // namespace limpid::test
