#include <limpid/ops/decompositions.h>

#include <limpid/graph/passes.h>
#include <limpid/ops/operators.h>

#include <algorithm>
#include <limits>

#include "check/table/sample.h"
#include "dispatch/placement.h"
#include "reference_device.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Names = std::vector<std::string>;

Names names_in(const Graph& graph) {
  Names names;
  for (const ir::Node* node : graph.nodes()) names.push_back(node->name());
  return names;
}

template <class Op, class... Tensors>
Graph one_call(const Op& op, const Tensors&... operands) {
  Graph graph;
  const std::vector<ir::Value*> inputs{graph.add_input(operands.spec())...};
  graph.add_output(graph.insert(op, Form::Fresh, inputs)->result());
  return graph;
}

// The primitives, and any call of these operators.
std::function<bool(const Call&)> supporting(Names names) {
  return [names = std::move(names)](const Call& call) {
    return is_primitive(call) || std::ranges::count(names, call.name()) > 0;
  };
}

Tensor by_primitives(const std::function<Tensor()>& function) {
  const int64_t fallbacks = device_stats(reference::device()).fallbacks;
  const Tensor result = [&] {
    const detail::OnDevice there(reference::device());
    return function();
  }();
  EXPECT_EQ(device_stats(reference::device()).fallbacks, fallbacks);
  return result.to(kCPU);
}

void expect_as_on_cpu(const std::function<Tensor()>& function, double tolerance = 0) {
  const Tensor got = by_primitives(function), expected = function();
  EXPECT_TRUE(got.allclose(expected, tolerance, 0, true)) << got << expected;
}

TEST(Primitives, AreAtMostForty) { EXPECT_LE(primitive_operators().size(), 40); }

TEST(Decompositions, AreMissingOnlyWhereTheManualSaysSo) {
  const std::vector<const Operator*> primitives = primitive_operators();
  Names missing;
  for (const Operator* op : all_operators()) {
    if (op->composite || op->decompose != nullptr || std::ranges::count(primitives, op) > 0)
      continue;
    if (op->has(kRandom | kDataDependent | kHigherOrder | kAddressesStorage)) continue;
    // The factorizations are the expensive ones.
    if (!op->has(kExpensive)) missing.emplace_back(op->schema.name);
  }
  EXPECT_THAT(missing, ElementsAre("view.dtype", "set_.source_Tensor"));
}

TEST(Decompose, StopsAtTheFirstStepThatIsSupported) {
  const auto steps = [](const Names& supported) {
    Graph graph = one_call(ops::Linear{}, ones({2, 3}), ones({4, 3}), ones(4));
    decompose(graph, supporting(supported));
    return names_in(graph);
  };
  EXPECT_THAT(steps({"linear"}), ElementsAre("linear"));
  EXPECT_THAT(steps({"addmm"}), ElementsAre("permute_copy", "addmm"));
  EXPECT_THAT(steps({"matmul", "add.Tensor"}), ElementsAre("permute_copy", "matmul", "add.Tensor"));
}

TEST(Decompose, TriesTheSameOperatorInFloat32First) {
  Graph graph = one_call(ops::Gelu{"tanh"}, ones(3, kFloat16));
  decompose(graph, [](const Call& call) {
    return call.name() == "_to_copy" || call.operands[0].dtype() == kFloat32;
  });
  EXPECT_THAT(names_in(graph), ElementsAre("_to_copy", "gelu", "_to_copy"));
}

TEST(Decompose, LeavesACallThatNeedsAMissingPrimitive) {
  Graph graph = one_call(ops::Softmax{0}, ones(3));
  decompose(graph, [](const Call& call) { return is_primitive(call) && call.name() != "exp"; });
  EXPECT_THAT(names_in(graph), ElementsAre("softmax.int"));
  graph.verify();
}

TEST(Decompose, EndsAWriteToARowWithSliceScatter) {
  Graph graph = one_call(ops::SelectScatter{-2, -1}, ones({2, 3, 4}), ones({2, 4}));
  decompose(graph, is_primitive);
  EXPECT_THAT(names_in(graph), ElementsAre("view_copy", "slice_scatter"));
  EXPECT_EQ(graph.last()->operand(0), graph.inputs()[0]);
}

TEST(Decompose, NeverReturnsAnInputForACopy) {
  Graph graph = one_call(ops::Clone{}, ones(3));
  decompose(graph, is_primitive);
  EXPECT_THAT(names_in(graph), ElementsAre("view_copy"));
}

TEST(Decompose, KeepsACheckWhoseResultIsUnused) {
  Graph graph;
  ir::Value* flags = graph.add_input(Spec({2}, kBool));
  graph.add(ops::AssertAll{"no"}, {flags, flags});
  decompose(graph, is_primitive);
  remove_dead_code(graph);
  graph.run({tensor({true, true})});
  EXPECT_THAT(refusal([&] { graph.run({tensor({true, false})}); }), HasSubstr("out of range"));
}

TEST(Decompose, RefusesAGraphThatWrites) {
  Graph graph;
  ir::Value* const x[]{graph.add_input(Spec({2}, kFloat32))};
  graph.insert(ops::Neg{}, Form::InPlace, x);
  EXPECT_THAT(refusal([&] { decompose(graph, is_primitive); }),
              HasSubstr("decompose: expected a pure graph, got one with neg_"));
}

TEST(Decompositions, FoldEmptyOperandsAway) {
  const Tensor none = ones({0, 3}), x = ones({2, 3});
  expect_as_on_cpu([&] { return cat({none, x, none}); });
  expect_as_on_cpu([&] { return stack({none.sum(0), none.mean(0), none.logsumexp(0)}); });
  expect_as_on_cpu([&] { return matmul(none.t(), none); });
  expect_as_on_cpu([&] { return constant_pad_nd(none, {1, 1, 1, 0}, 7); });
  expect_as_on_cpu([&] { return x.index_add(0, zeros(0, kInt64), none); });
}

TEST(Decompositions, WriteThroughMasksOfAnyCount) {
  const Tensor x = arange(12.0).view({3, 4}), none = zeros(3, kBool);
  const Tensor two = tensor({true, false, true}), one = tensor({false, false, true, false});
  const Tensor pair = tensor({-1.0, -2.0});
  for (const bool adds : {false, true}) {
    expect_as_on_cpu([&] { return index_put(x, {two}, pair.unsqueeze(1), adds); });
    expect_as_on_cpu([&] { return index_put(x, {none}, ones(4), adds); });
    expect_as_on_cpu([&] { return index_put(x, {two, one}, pair, adds); });
    expect_as_on_cpu([&] { return index_put(x, {two, one}, ones(1), adds); });
    expect_as_on_cpu([&] { return index_put(x, {tensor({2, -3}), one}, pair, adds); });
  }
  EXPECT_THROW(by_primitives([&] { return index_put(x, {two}, ones({3, 4})); }), Error);
}

TEST(Decompositions, KeepTheTailsAndThePowersExact) {
  const Tensor x = tensor({-kInf, -3.0, 0.0, 0.4, 0.6, 2.0, 5.9, 6.1, 9.0, 50.0, kInf, kNan});
  expect_as_on_cpu([&] { return erfc(x); }, 1e-5);
  expect_as_on_cpu([&] { return erfc(x.to(kFloat64)); }, 1e-13);
  expect_as_on_cpu([] { return log2(pow(2, arange(-100.0, 100))); });
  expect_as_on_cpu([] { return log10(pow(10, arange(10.0))); });
  expect_as_on_cpu([] { return tensor({1e30, -1e30, 3e29}).std(); }, 1e-6);
}

template <class Op>
void expect_one_graph_for(const Op& example, const Op& other, const Tensors& operands) {
  const Call first{&operator_of<Op>(), &example, operands};
  const Call second{&operator_of<Op>(), &other, operands};
  const Tensor got = decompose_with_numbers(first, numbers_of(second));
  EXPECT_EQ(difference({got}, {dispatch(second)[0]}, 1e-6), "") << second.str();
}

TEST(Numbers, CanBeTensors) {
  const Tensor x = tensor({1.0, 2.0, 4.0}), y = tensor({0.1, kInf, -5.0});
  expect_one_graph_for(ops::Add{1}, ops::Add{-3}, {x, y});
  expect_one_graph_for(ops::Lerp{0.25}, ops::Lerp{1.0}, {y.flip(0), x.flip(0)});
  expect_one_graph_for(ops::MulScalar{2.0}, ops::MulScalar{1e5}, {x.to(kFloat16) / 100});
  expect_one_graph_for(ops::PowScalar{4}, ops::PowScalar{41}, {x.to(kInt32) + 2});
  expect_one_graph_for(ops::Clamp{0, 1}, ops::Clamp{2, 3}, {x});
  expect_one_graph_for(ops::Fill{0}, ops::Fill{7}, {x});
  expect_one_graph_for(ops::Full{{2}, 0.5}, ops::Full{{2}, 1.5}, {});
}

TEST(Numbers, AreNoneIfTheySelectTheFormula) {
  const Tensors operands{ones(2)};
  const ops::PowScalar square{2};
  const Call call{&operator_of<ops::PowScalar>(), &square, operands};
  EXPECT_TRUE(numbers_of(call).empty());
  EXPECT_THAT(refusal([&] { decompose_with_numbers(call, operands); }), HasSubstr("numbers_of"));
}

}  // namespace
}  // namespace limpid::test
