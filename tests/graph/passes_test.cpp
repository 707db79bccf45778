#include <limpid/graph/control_flow.h>
#include <limpid/ops/pointwise.h>
#include "ops/views/views.h"

#include <random>

#include "every_way.h"

namespace limpid::test {
namespace {

using ir::Node;
using ir::Value;

Graph graph_of(const Function& function, const Tensors& examples) {
  std::vector<std::string> names{"a", "b", "c"};
  names.resize(examples.size());
  return export_program(function, examples, {.input_names = names}).graph();
}

TEST(SplitGraph, KeepsTheOrderOfSlotsWhateverThePartitionsUse) {
  Graph graph = graph_of(
      [](const Tensors& in) {
        const Tensor first = in[2].exp();
        return Tensors{first - in[0], first, first};
      },
      {wave({2}), wave({2}), wave({2})});
  graph.add_output(graph.add_constant(ones({1})));
  EXPECT_EQ("\n" + graph.str(), R"(
graph(%a: float64[2], %b: float64[2], %c: float64[2]) {
  %0: float32[1] = constant
  %1: float64[2] = exp(%c)
  %2: float64[2] = sub.Tensor(%1, %a, 1)
  return (%2, %1, %1, %0)
}
)");
  const Graph split =
      split_graph(graph, [](const Node& node) { return node.as<ops::Exp>() != nullptr ? 7 : 3; });
  split.verify();
  EXPECT_EQ("\n" + split.str(), R"(
graph(%a: float64[2], %b: float64[2], %c: float64[2]) {
  %0: float32[1] = constant
  %1: float64[2] = call(body, [%c])
    body(%0: float64[2]) {
      %1: float64[2] = exp(%0)
      return (%1)
    }
  %2: float64[2] = call(body, [%1, %a])
    body(%0: float64[2], %1: float64[2]) {
      %2: float64[2] = sub.Tensor(%0, %1, 1)
      return (%2)
    }
  return (%2, %1, %1, %0)
}
)");
  const Tensors inputs{wave({2}), wave({2}, 1), wave({2}, 2)};
  expect_same(split.run(inputs), graph.run(inputs));
}

TEST(SplitGraph, NamesACycle) {
  const Graph graph =
      graph_of([](const Tensors& in) { return Tensors{in[0].exp().sin().exp()}; }, {wave({2})});
  EXPECT_EQ(refusal([&] {
              split_graph(graph,
                          [](const Node& node) { return node.as<ops::Exp>() != nullptr ? 1 : 2; });
            }),
            "split_graph: the partitions depend on each other in a cycle: 1 needs 2 needs 1");
}

TEST(GroupGradModes, InlinesARegionThatMatchesItsSurroundings) {
  Graph graph = graph_of(
      [](const Tensors& in) {
        const NoGradGuard no_grad;
        return Tensors{in[0].exp()};
      },
      {wave({2})});
  EXPECT_THAT(names_in(graph), ElementsAre("with_grad_mode"));
  EXPECT_FALSE(graph.run({wave({2}).requires_grad_()})[0].requires_grad());
  group_grad_modes(graph, false);
  EXPECT_THAT(names_in(graph), ElementsAre("exp"));
}

TEST(Passes, MergeEqualCallsButNeverTwoOutputs) {
  Graph graph = graph_of(
      [](const Tensors& in) {
        return Tensors{in[0].exp() + in[0].exp() * 0.0 + in[0].exp() * -0.0, in[0].sin(),
                       in[0].sin()};
      },
      {wave({2})});
  merge_common_subexpressions(graph);
  graph.verify();
  EXPECT_EQ(std::ranges::count(names_in(graph), "exp"), 1);
  EXPECT_EQ(std::ranges::count(names_in(graph), "mul.Scalar"), 2);
  EXPECT_EQ(std::ranges::count(names_in(graph), "sin"), 2);
}

TEST(Passes, FoldWhatDependsOnNoInput) {
  const Tensor outer = ones({3});
  Graph graph = graph_of(
      [&](const Tensors& in) {
        return Tensors{in[0] + arange(3) * 2 + outer.neg(), zeros({3}),
                       zeros({1000, 1000}).sum() + in[0]};
      },
      {ones({3})});
  fold_constants(graph);
  graph.verify();
  EXPECT_THAT(names_in(graph),
              ::testing::UnorderedElementsAre("add.Tensor", "neg", "add.Tensor", "full", "full",
                                              "sum.dim_IntList", "add.Tensor"));
  EXPECT_THAT(graph.run({ones({3}), outer})[0], HasValues({0, 2, 4}));
}

TEST(Passes, TransformThatSpoilsTheSlotsChangesNothing) {
  auto program = export_program([](const Tensor& x) { return x + 1; }, ones({1}));
  EXPECT_THAT(
      refusal([&] { program.transform([](Graph& graph) { graph.set_output(0, nullptr); }); }),
      HasSubstr("transform: expected the pass to leave"));
  EXPECT_THAT(program(ones({1})), HasValues({2}));
}

int64_t saved_bytes(const ExportedProgram& program) {
  int64_t bytes = 0;
  for (std::size_t i = 0; i < program.signature().outputs.size(); ++i) {
    const Value* output = program.graph().outputs()[i];
    if (program.signature().outputs[i].kind == OutputKind::Saved && !output->is_input())
      bytes += output->meta().nbytes();
  }
  return bytes;
}

TEST(Partition, MinCutRecomputesOnlyWhatIsCheap) {
  const Function function = [](const Tensors& in) {
    return Tensors{(matmul(in[0], in[1]).sin().sin().sin() * rand({8, 8}, kFloat64)).sum()};
  };
  const Tensors inputs{wave({8, 8}).requires_grad_(), wave({8, 8}, 1).requires_grad_()};
  const auto cut = export_program(function, inputs),
             plain = export_program(function, inputs, {.partitioner = save_everything});
  EXPECT_EQ(saved_bytes(cut), 2 * 512);
  EXPECT_EQ(saved_bytes(plain), 4 * 512);
  EXPECT_EQ(std::ranges::count(names_in(cut.backward_graph()), "matmul"), 2);
  const auto gradients = [&](const Function& way) {
    manual_seed(1);
    return autograd::grad(way(inputs), inputs);
  };
  expect_same(gradients(cut), gradients(function));
  expect_same(gradients(plain), gradients(function));
}

TEST(MetaUpdate, AgreesWithAFullRecomputationAfterRandomEdits) {
  std::mt19937 random(1);
  Graph graph;
  std::vector<Value*> values{graph.add_input(Spec(Dims{3, 3}, kFloat32))};
  std::vector<Node*> nodes;
  const auto unary = [&]() -> BoundOp {
    if (random() % 2 == 0) return ops::T{};
    return random() % 2 == 0 ? BoundOp(ops::Exp{}) : BoundOp(ops::View{{3, 3}});
  };
  const auto before = [&](std::size_t end) {
    return values[end - 1 - random() % std::min<std::size_t>(end, 4)];
  };
  while (nodes.size() < 200) {
    Value *a = before(values.size()), *b = before(values.size());
    nodes.push_back(random() % 4 == 0 ? graph.add(ops::Mul{}, {a, b}) : graph.add(unary(), {a}));
    values.push_back(nodes.back()->result());
  }
  for (int edit = 0; edit < 500; ++edit) {
    const std::size_t at = random() % nodes.size();
    if (const BoundOp op = unary(); nodes[at]->operands().size() == 1 && edit % 2 == 0) {
      graph.set_call(nodes[at], op, op.op().plain_form);
    } else {
      graph.set_operand(nodes[at], 0, before(at + 1));
    }
    if (edit % 3 != 0) continue;
    graph.update_meta();
    const Graph afresh = graph;
    for (const Node *a = graph.first(), *b = afresh.first(); a != nullptr;
         a = a->next(), b = b->next()) {
      ASSERT_EQ(a->result()->spec(), b->result()->spec());
      ASSERT_EQ(a->result()->meta().is_alias_of(a->operand(0)->meta()),
                b->result()->meta().is_alias_of(b->operand(0)->meta()));
    }
  }
}

TEST(MetaUpdate, LocalEditInALongGraphTouchesOnlyItsNeighbours) {
  Graph graph;
  Value* value = graph.add_input(Spec(Dims{2, 2}, kFloat32));
  Node* middle = nullptr;
  for (int i = 0; i < 100'000; ++i) {
    value = graph.add(ops::Exp{}, {value})->result();
    if (i == 50'000) middle = value->producer();
  }
  graph.set_call(middle, ops::Exp{}, Form::InPlace);
  EXPECT_EQ(graph.update_meta(), 2);
}

TEST(MetaUpdate, GoesOnThroughSubgraphs) {
  const auto rows_from = [](int64_t start) -> Function {
    return [start](const Tensors& in) {
      const auto row = [&](const Tensor& x) {
        return cond(
            in[1], [](const Tensor& t) { return t.exp(); }, [](const Tensor& t) { return -t; }, x);
      };
      return Tensors{map(row, in[0].slice(1, start)) + 1};
    };
  };
  const Tensors inputs{wave({3, 5}), tensor(true)};
  const Graph before = graph_of(rows_from(1), inputs);
  Graph graph = before;
  graph.set_call(graph.first(), ops::Slice{1, 3, std::nullopt, 1}, Form::View);
  EXPECT_EQ(graph.update_meta(), 6);  // slice, scan, cond, exp, neg, add
  graph.verify();
  expect_same(graph.run(inputs), rows_from(3)(inputs));
  expect_same(before.run(inputs), rows_from(1)(inputs));
}

TEST(Graph, VerifierFindsAValueUsedBeforeItIsMade) {
  Graph graph = graph_of([](const Tensors& in) { return Tensors{in[0].exp().sin()}; }, {wave({2})});
  graph.move(graph.last(), graph.first());
  EXPECT_THAT(refusal([&] { graph.verify(); }), HasSubstr("used before it is made"));
}

TEST(Graph, UsersTextStaysTextInGraphviz) {
  const auto program = export_program(
      [](const Tensor& x) {
        const LabelGuard label("a\"];\nevil\\");
        return x.exp();
      },
      ones({1}));
  EXPECT_THAT(program.graph().dot(), HasSubstr(R"(\na\"]; evil\\"];)"));
}

TEST(Passes, ReadAndAddNodesByName) {
  auto program = compile(export_program([](const Tensor& x) { return x * 3; }, ones(1)));
  program.transform([](Graph& graph) {
    const Node& product = *graph.first();
    EXPECT_THAT(refusal([&] { product.attribute("alpha"); }), HasSubstr("no attribute `alpha`"));
    EXPECT_THAT(refusal([&] { graph.add("add_.Scalar", {product.result()}, {1}); }),
                HasSubstr("pure operator"));
    graph.set_output(
        0, graph.add("add.Scalar", {product.result()}, {product.attribute("other")})->result());
  });
  EXPECT_THAT(program(ones(1)), HasValues({6}));
}

TEST(Passes, TransformThatWritesAnInputIsRefused) {
  auto program = export_program([](const Tensor& x) { return x * 3; }, ones(1));
  const auto overwrite = [](Graph& graph) {
    graph.set_call(graph.first(), graph.first()->bound(), Form::InPlace);
  };
  EXPECT_THROW(program.transform(overwrite), Error);
}

}  // namespace
}  // namespace limpid::test
