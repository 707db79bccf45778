// What a loaded .pt2 program computes, in each way of running it.
#include <limpid/graph/compile.h>

#include <interop/pt2/fixture.h>

#include <cmath>

#include "reference_device.h"

namespace limpid::test {
namespace {

using ::testing::Key;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;
using Pt2 = Pt2Test;

struct Pt2InMode : Pt2Test, ::testing::WithParamInterface<std::string> {
  static Function in_mode(const Pt2Program& model) {
    if (GetParam() == "functionalized") return functionalize(model, Remove::MutationsAndViews);
    if (GetParam() == "compiled") return compile(model);
    if (GetParam() == "eager") return model;
    return [model](const Tensors& inputs) { return export_program(model, inputs)(inputs); };
  }
};
INSTANTIATE_TEST_SUITE_P(, Pt2InMode,
                         ::testing::Values("eager", "functionalized", "compiled", "exported"),
                         [](const auto& mode) { return mode.param; });

TEST_P(Pt2InMode, TakesAnyBatchAndGivesGradients) {
  const Pt2Program model = sample("linear");
  const Function function = in_mode(model);
  EXPECT_THAT(function({ones({1, 2})}), ElementsAre(HasValues({3.5, 6.5})));
  const Tensor y = function({tensor({1.0, 0.0, -1.0, 0.0, 0.0, 2.0}).view({3, 2})})[0];
  EXPECT_THAT(y, HasValues({1.5, 2.5, 0, 0, 4.5, 7.5}));
  y.sum().backward();
  EXPECT_THAT(model.parameters().at("weight").grad(), HasValues({1, 2, 1, 2}));
}

TEST_P(Pt2InMode, WritesBuffersAndInputsWhetherOrNotItWasDecomposed) {
  for (const char* name : {"in_place", "decomposed"}) {
    const Pt2Program model = sample(name);
    const Function function = in_mode(model);
    const Tensor x = ones({3, 2});
    EXPECT_THAT(function({x}), ElementsAre(HasValues({3, 3, 0, 0}))) << name;
    EXPECT_THAT(x, HasValues({-1, -1, -1, -1, -1, -1})) << name;
    EXPECT_THAT(function({ones({2, 2})}), ElementsAre(HasValues({10, 10, 0, 0}))) << name;
    EXPECT_THAT(model.buffers().at("calls"), HasValues({2})) << name;
  }
}

TEST_P(Pt2InMode, BranchesAndLoops) {
  const Function function = in_mode(sample("control_flow"));
  EXPECT_THAT(function({tensor({1.0, 2.0})}),
              ElementsAre(HasValues({3, 4}), HasValues({2, 4}), HasValues({13, 14}), HasValues({3}),
                          HasValues({1, 3}), HasValues({3, 4})));
  EXPECT_THAT(function({tensor({-1.0, -2.0, -3.0})}),
              ElementsAre(HasValues({-2, -4, -6}), HasValues({2, 1, 0}), HasValues({9, 10, 11}),
                          HasValues({-6}), HasValues({-1, -3, -6}), HasValues({2, 1, 0})));
}

TEST_P(Pt2InMode, RegionsCastAndStopGradients) {
  const Tensors results = in_mode(sample("regions"))({tensor({1.0, 0.001}).view({1, 2})});
  EXPECT_EQ(results[0].dtype(), kBFloat16);
  EXPECT_THAT(results[0], HasValues({1, 1}));
  EXPECT_THAT(results[1], HasValues({2, 1.001}, 1e-6));
  EXPECT_TRUE(results[0].requires_grad());
  EXPECT_FALSE(results[2].requires_grad());
}

// limpid's `mm` gives rows where this file's gave columns.
TEST_P(Pt2InMode, ViewOfPyTorchsStridesAliasesTheResult) {
  const Function function =
      in_mode(load(Pt2Writer().input("x", {"2", "2"}).was("y", zeros({2, 2}).t()).graph(R"(
      y = aten.mm self=x mat2=x
      columns = aten.t self=y
      flat = aten.view self=columns size=[4]
      second = aten.select.int self=flat dim=0 index=1
      zeroed = aten.zero_ self=second
      return flat y)")));
  EXPECT_THAT(function({tensor({1.0, 2.0, 3.0, 4.0}).view({2, 2})}),
              ElementsAre(HasValues({7, 0, 10, 22}), HasValues({7, 10, 0, 22})));
}

TEST_P(Pt2InMode, AnInputIsGivenTheLayoutThatAViewNeedsAndIsStillWritten) {
  const Function function = in_mode(load(Pt2Writer().input("x", {"2", "2"}).graph(R"(
      flat = aten.view self=x size=[4]
      second = aten.select.int self=flat dim=0 index=1
      zeroed = aten.zero_ self=second
      y = aten.neg self=flat
      return y)")));
  const Tensor x = tensor({1.0, 2.0, 3.0, 4.0}).view({2, 2}).t();
  EXPECT_THAT(function({x}), ElementsAre(HasValues({-1, 0, -2, -4})));
  EXPECT_THAT(x, HasValues({1, 0, 2, 4}));
}

TEST_P(Pt2InMode, OverloadsAreFoundByTheirOperands) {
  const Function function = in_mode(load(Pt2Writer().input("x", {"2"}).graph(R"(
      a = aten.clone self=x
      b = aten.pow_.Scalar self=a exponent=2
      c = aten.empty.memory_format size=[2]
      d = aten.div.out self=b other=x out=c
      e = aten.special_xlogy.self_scalar self=0 other=x
      return a c e)")));
  EXPECT_THAT(function({tensor({2.0, 3.0})}),
              ElementsAre(HasValues({4, 9}), HasValues({2, 3}), HasValues({0, 0})));
}

TEST_P(Pt2InMode, AnAssociativeScanKeepsTheOrderOfItsOperands) {
  const Function function = in_mode(load(
      Pt2Writer()
          .input("x", {"s0"})
          .subgraph("digits", {"a", "b"}, "c = aten.add.Tensor self=b other=a alpha=10\n return c")
          .graph("y = higher_order.associative_scan @digits [x] []\n return y")));
  EXPECT_THAT(function({tensor({1.0, 2.0, 3.0})}), ElementsAre(HasValues({1, 12, 123})));
  EXPECT_THAT(function({tensor({7.0})}), ElementsAre(HasValues({7})));
}

TEST_P(Pt2InMode, ChecksOfValuesAreMade) {
  const Function function =
      in_mode(load(Pt2Writer().input("a", {"1", "1"}).constant("token", zeros({0})).graph(R"(
      x lu pivots info = aten._linalg_solve_ex A=a B=a
      next None = higher_order.with_effects token {"as_operator":"torch.ops.aten._linalg_check_errors.default"} info 'solve' is_matrix=True
      return x)")));
  EXPECT_THAT(function({full({1, 1}, 2.0)}), ElementsAre(HasValues({1})));
  EXPECT_THAT(refusal([&] {
                function({zeros({1, 1})});
              }),
              HasSubstr("solve met a matrix that is singular"));
}

TEST_F(Pt2, AutocastLeavesAloneAnOperatorWhoseResultsDifferInDType) {
  const Tensors results = load(
      Pt2Writer()
          .input("x", {"1"}, kBFloat16)
          .input("y", {"1"})
          .was("c", zeros({1}, kBFloat16))
          .was("d", zeros({1}))
          .subgraph("low", {"a", "b"}, "[c,d] = aten.broadcast_tensors tensors=[a,b]\n return c d")
          .graph(R"(
      p q = higher_order.wrap_with_autocast 'cpu' {"as_scalar_type":13} True False @low x y
      return p q)"))(ones({1}, kBFloat16), full({1}, 1.001));
  EXPECT_THAT(results[1], HasValues({1.001}, 1e-6));
}

TEST_F(Pt2, StridesThatNoViewNeedsCostNoCopy) {
  const Pt2Program model =
      load(Pt2Writer().input("x", {"2", "2"}).was("y", zeros({2, 2}).t()).graph(R"(
      y = aten.matmul self=x other=x
      z = aten.matmul self=y other=x
      flat = aten.view self=z size=[4]
      return flat)"));
  const Tensor x = ones({2, 2});
  const OpLog log;
  model(x);
  EXPECT_THAT(log.names(), ElementsAre("matmul", "matmul", "view"));
}

TEST_F(Pt2, CopiesTakeAMemoryFormat) {
  const Tensors results = load(Pt2Writer().input("x", {"1", "2", "3", "4"}).graph(R"(
      a = aten.to.dtype_layout self=x memory_format={"as_memory_format":2}
      b = aten.contiguous self=x memory_format={"as_memory_format":2}
      c = aten.clone self=a memory_format={"as_memory_format":1}
      return a b c)"))(ones({1, 2, 3, 4}));
  EXPECT_EQ(results[0].strides().slice(1), (Dims{1, 8, 2}));
  EXPECT_EQ(results[1].strides().slice(1), (Dims{1, 8, 2}));
  EXPECT_TRUE(results[2].is_contiguous());
}

TEST_F(Pt2, TiedWeightsAreOneTensorAndOthersShareTheirStorage) {
  const Tensor table = arange(6.0).view({2, 3});
  const Pt2Program model = load(Pt2Writer()
                                    .parameter("embedding", table)
                                    .parameter("head", table)
                                    .buffer("column", table.select(1, 2))
                                    .constant("halves", full({2}, 0.5, kFloat16))
                                    .constant("mask", tensor({1, 0}).to(kBool))
                                    .graph(R"(
      y = aten.add.Tensor self=embedding other=head
      return y)"));
  const NamedTensors state = model.state();
  EXPECT_THAT(
      state, ElementsAre(Key("column"), Key("embedding"), Key("halves"), Key("head"), Key("mask")));
  EXPECT_THAT(model.parameters(), ElementsAre(Key("embedding"), Key("head")));
  EXPECT_TRUE(state.at("head").is_same(state.at("embedding")));
  EXPECT_TRUE(state.at("column").is_alias_of(state.at("head")));
  EXPECT_THAT(state.at("column"), HasValues({2, 5}));
  EXPECT_EQ(state.at("halves").dtype(), kFloat16);
  EXPECT_THAT(state.at("mask"), HasValues({1, 0}));

  const NamedTensors moved = model.to(kCPU).state();
  EXPECT_FALSE(moved.at("head").is_alias_of(state.at("head")));
  EXPECT_TRUE(moved.at("head").is_same(moved.at("embedding")));
  EXPECT_TRUE(moved.at("head").requires_grad() && moved.at("head").is_leaf());
  EXPECT_TRUE(moved.at("column").is_alias_of(moved.at("head")));
  EXPECT_THAT(moved.at("column"), HasValues({2, 5}));

  optim::SGD optimizer(model.parameters(), {.lr = 1});
  model()[0].sum().backward();
  optimizer.step();
  EXPECT_THAT(state.at("head"), HasValues({-2, -1, 0, 1, 2, 3}));
}

TEST_F(Pt2, RunsAndLearnsOnADeviceWhereItAlsoMakesItsTensors) {
  const Device device = reference::device();
  const Pt2Program model = load(Pt2Writer()
                                    .parameter("w", full({2}, 3.0))
                                    .buffer("calls", zeros({}))
                                    .input("x", {"2"})
                                    .graph(R"(
      steps = aten.arange end=2
      scaled = aten.mul.Tensor self=w other=x
      y = aten.add.Tensor self=scaled other=steps
      counted = aten.add_.Tensor self=calls other=1
      return y)"))
                               .to(device);
  const int64_t fallbacks = device_stats(device).fallbacks;
  const Tensor y = model(tensor({1.0, 2.0}).to(device))[0];
  y.sum().backward();
  EXPECT_EQ(y.device(), device);
  EXPECT_THAT(y.cpu(), HasValues({3, 7}));
  EXPECT_THAT(model.parameters().at("w").grad().cpu(), HasValues({1, 2}));
  EXPECT_THAT(model.buffers().at("calls").cpu(), HasValues({1}));
  EXPECT_EQ(device_stats(device).fallbacks, fallbacks);
}

TEST_F(Pt2, PlainArgumentsAreGivenOrLeftOut) {
  const Pt2Program model = sample("plain_arguments");
  const Tensor x = ones({2});
  EXPECT_THAT(model.input_names(), ElementsAre("x", "steps"));
  EXPECT_THAT(model(x, 3)[0], HasValues({7, 7}));
  EXPECT_THAT(model(x, 2, 3)[0], HasValues({7, 7}));
  EXPECT_THAT(model({x, tensor(3)})[1], HasValues({4}));
  const Arguments results = model.call({x, 3});
  EXPECT_EQ(results[1].to<int64_t>(), 4);
  EXPECT_TRUE(results[2].is_none());
  EXPECT_EQ(refusal([&] { model(x, 2.5, 3); }),
            "pt2: expected `scale` to be 2.0, as it was in the export, got 2.5; export again with "
            "that value");
  EXPECT_THAT(refusal([&] { model(x, 10); }),
              HasSubstr("expected `steps` to be at most 9, got 10"));
  EXPECT_THAT(refusal([&] { model(x, 0.5); }), HasSubstr("expected `steps` to be an integer"));
}

TEST_F(Pt2, NumbersFollowPython) {
  const Arguments results = load(Pt2Writer().integer_input("n", "s0").graph(R"(
      #a = _operator.floordiv a=#n b=2
      #b = _operator.mod a=#n b=2
      #c = _operator.truediv a=#n b=2
      #d = _operator.pow a=#n b=3
      #e = math.trunc x=#c
      #f = builtins.round number=#c
      #g = torch.sym_max a=#n b=-6.0
      #h = torch.sym_not a=#n
      #i = torch.sym_ite b=#h t=1 f=9223372036854775807
      #j = torch.sym_sum args=[#a,#b,10]
      return #a #b #c #d #e #f #g #h #i #j)"))
                                .call({-5});
  EXPECT_EQ(results, (Arguments{-3, 1, -2.5, -125, -2, -2, -5.0, false, INT64_MAX, 8}));
}

TEST_F(Pt2, ArgumentsAreBoundByName) {
  const Pt2Program model =
      load(Pt2Writer().input("x", {"2", "2"}).input("rows", {"1"}, kInt64).graph(R"(
      a = aten.slice.Tensor end=9223372036854775807 start=1 self=x
      b = aten.sub.Tensor self=1.5 other=rows
      c = aten.full size=[] fill_value={"as_float":"-Infinity"} device={"as_device":{"type":"cuda"}} pin_memory=False
      d = aten.index.Tensor self=x indices=[None,rows]
      [e,f] = aten.unbind.int self=x
      g h = aten.max.dim self=x dim=0
      return a b c d f h)"));
  EXPECT_THAT(model(arange(4.0).view({2, 2}), tensor({1})),
              ElementsAre(HasValues({2, 3}), HasValues({0.5}), HasValues({-INFINITY}),
                          HasValues({1, 3}), HasValues({2, 3}), HasValues({1, 1})));
}

TEST_F(Pt2, ALiftedConstantIsFreshInEachCall) {
  const Pt2Program model = load(Pt2Writer().constant("one", ones({1})).graph(R"(
      a = aten.lift_fresh_copy self=one
      b = aten.detach_ self=a
      c = aten.add_.Tensor self=b other=1
      return c)"));
  model();
  EXPECT_THAT(model()[0], HasValues({2}));
}

struct Accumulate {
  static constexpr auto schema = "mine::accumulate(Tensor! total, Tensor x, float rate=1.0) -> ()";
  double rate;
  void shape(Operands /*in*/) const {}
};

TEST_F(Pt2, CallsARegisteredOperatorAsExportedAndAsDecomposed) {
  const Pt2Writer inputs = Pt2Writer().input("sums", {"4"}).input("x", {"2"});
  const Pt2Writer direct = Pt2Writer(inputs).graph(R"(
      part = aten.slice.Tensor self=sums start=1 end=3
      None = mine.accumulate total=part x=x rate=2.0
      return)");
  const auto wrapped = [&](const std::string& view) {
    return Pt2Writer(inputs).graph(
        R"(None new = higher_order.auto_functionalized_v2 {"as_operator":"torch.ops.mine.accumulate.default"} )"
        "x=x rate=2.0 _total_base_index=0 _all_bases=[sums] " +
        view + "\n return sums<-new");
  };
  EXPECT_THAT(refusal([&] { load(direct); }), HasSubstr("operators: mine::accumulate;"));
  register_operator<Accumulate>(
      [](const Accumulate& op, Operands in, Operands /*out*/) { in[0].add_(in[1], op.rate); });
  for (const Pt2Writer& writer :
       {direct, wrapped("_total_slice_dim=0 _total_slice_start=1 _total_slice_end=3"),
        wrapped("_total_size=[2] _total_stride=[1] _total_storage_offset=1")}) {
    const Tensor sums = ones({4});
    load(writer)(sums, tensor({1.0, 2.0}));
    EXPECT_THAT(sums, HasValues({1, 3, 5, 1}));
  }
}

TEST_F(Pt2, PrintsItsInputsAndNodes) {
  EXPECT_EQ(sample("sizes").str(), R"(input x: float32[2 * s0]
input masks_0: float32[s1]
input y: float32[s1]
require x.size(0) >= 4
require x.size(0) <= 10
require (x.size(0) // 2) != max(3, (-1 + masks_0.size(0)))
graph(x, masks_0, y):
  n = sym_size.int(x, 0)
  half = _operator.floordiv(n, 2)
  pairs = view(x, [half, 2])
  scaled = mul.Scalar(pairs, half)
  return scaled, half
)");
}

}  // namespace
}  // namespace limpid::test
