// What an exported model holds, and that ONNX's own checker and shape inference accept it.
// `./dev onnx-check` compares the values, in ONNX Runtime.
#include <limpid/graph/control_flow.h>
#include <limpid/interop/onnx.h>
#include "interop/onnx/translate.h"

#include <onnx/checker.h>
#include <onnx/shape_inference/implementation.h>

#include <set>

#include "programs.h"
#include "support/matchers.h"
#include "support/scratch_folder.h"

namespace limpid::test {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using ::testing::Not;
using ::testing::StartsWith;

template <class Messages>
std::vector<std::string> names(const Messages& messages) {
  std::vector<std::string> all;
  for (const auto& message : messages) all.push_back(message.name());
  return all;
}

std::vector<std::string> types(const onnx::GraphProto& graph) {
  std::vector<std::string> all;
  for (const onnx::NodeProto& node : graph.node()) all.push_back(node.op_type());
  return all;
}

Tensor floats_in(std::string bytes) {
  return from_blob(bytes.data(), {std::ssize(bytes) / 4}).clone();
}

class Onnx : public ::testing::Test {
 protected:
  /// The model as it is read back. Throws unless the checker and strict shape inference accept it.
  onnx::ModelProto saved(const ExportedProgram& program, const OnnxOptions& options = {}) const {
    save_onnx(path_, program, options);
    onnx::checker::check_model(path_.string());
    onnx::ModelProto model;
    EXPECT_TRUE(model.ParseFromString(folder_.read("model.onnx")));
    onnx::shape_inference::InferShapes(model, onnx::OpSchemaRegistry::Instance(),
                                       {/*check_type_val=*/true, /*strict_mode_val=*/1});
    return model;
  }

  std::string refusal_of(const ExportedProgram& program, const OnnxOptions& options = {}) const {
    return refusal([&] { save_onnx(path_, program, options); });
  }

  ScratchFolder folder_;
  std::filesystem::path path_ = folder_ / "model.onnx";
};

TEST_F(Onnx, EveryOperatorIsTranslatedOrRefusedByName) {
  std::set<std::string> refused;
  for (const Operator* op : all_operators()) {
    if (op->composite || op->schema.name.starts_with("test::")) continue;
    const to_onnx::Rule* rule = to_onnx::rule_for(*op);
    ASSERT_NE(rule, nullptr) << op->schema.name;
    if (rule->refusal != nullptr) refused.insert(op->schema.name);
  }
  EXPECT_THAT(
      refused,
      ElementsAre("as_strided", "bernoulli.generator", "eigh_lower", "linalg_cholesky_ex",
                  "linalg_det", "linalg_matrix_exp", "linalg_slogdet", "lu_factors",
                  "multinomial.generator", "nonzero", "qr_factors", "quantize", "rand.generator",
                  "randint.generator", "randn.generator", "randperm.generator", "resize_",
                  "set_.source_Tensor", "solve", "solve_triangular", "svd_factors"));
}

TEST_F(Onnx, CheckerAcceptsEveryRowOfTheTable) {
  for (const DType dtype : {kBool, kInt64, kBFloat16, kFloat32, kFloat64}) {
    for (const Trial& trial : operator_trials(dtype)) {
      SCOPED_TRACE(trial.name);
      try {
        EXPECT_EQ(saved(trial.exported()).opset_import(0).version(), 17);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), AnyOf(HasSubstr("cannot draw"), HasSubstr("cannot read the bits"),
                                        HasSubstr("cannot factorise"), HasSubstr("cannot search")));
      } catch (const std::exception& fault) {
        ADD_FAILURE() << fault.what();
      }
    }
  }
}

TEST_F(Onnx, CheckerAcceptsControlFlowAndState) {
  for (const Trial& trial : program_trials())
    EXPECT_NO_THROW(saved(trial.exported())) << trial.name;
}

TEST_F(Onnx, DynamicSizesAreNamedAxes) {
  for (const Trial& trial : dynamic_trials())
    EXPECT_NO_THROW(saved(trial.exported())) << trial.name;
  const auto program = export_program(
      [](const Tensor& x, int64_t more) {
        return cat({x, zeros({more, 2})});
      },
      std::tuple(ones({3, 2}), int64_t{1}),
      {.dynamic_sizes = {{"input0", {{0, {"batch", 1, 8}}}}},
       .dynamic_integers = {{1, {"more", 1, 4}}}});
  const onnx::GraphProto graph = saved(program).graph();
  EXPECT_THAT(names(graph.input()), ElementsAre("input0", "more"));
  EXPECT_EQ(graph.input(0).type().tensor_type().shape().dim(0).dim_param(), "batch");
  EXPECT_EQ(graph.output(0).type().tensor_type().shape().dim(0).dim_param(), "batch + more");
  EXPECT_EQ(graph.output(0).type().tensor_type().shape().dim(1).dim_value(), 2);
}

TEST_F(Onnx, OneValueOfDynamicSizeMayBeSeveralOutputs) {
  const auto program =
      export_program([](const Tensor& x) { return std::pair(x.sin_(), x); }, ones({3}),
                     {.dynamic_sizes = {{"input0", {{0, {"batch", 1, 4}}}}}});
  const onnx::GraphProto graph = saved(program).graph();
  EXPECT_THAT(names(graph.output()), ElementsAre("output0", "output1", "input0.new"));
}

TEST_F(Onnx, ChecksDynamicSizesThatNoNodeNeeds) {
  const DynamicSize batch{"batch", 1, 4};
  const auto program =
      export_program([](const Tensor& x, const Tensor& y) { return x + y; }, {ones({3}), ones({3})},
                     {.dynamic_sizes = {{"input0", {{0, batch}}}, {"input1", {{0, batch}}}}});
  const onnx::GraphProto graph = saved(program).graph();
  for (const char* rule : {"batch must be from 1 to 4", "batch must have one value"})
    EXPECT_THAT(names(graph.node()), ::testing::Contains(HasSubstr(rule)));
}

// Runtimes differ on empty tensors, so a model avoids them.
TEST_F(Onnx, RefusesDynamicSizesThatNoOneModelHas) {
  const auto program =
      export_program([](const Tensor& x) { return x.slice(0, 2).sin().sum(); }, ones({3}),
                     {.dynamic_sizes = {{"input0", {{0, {"length", 2, 5}}}}}});
  EXPECT_THAT(refusal_of(program), HasSubstr("no one model holds for all the sizes"));
  EXPECT_NO_THROW(saved(program.specialize({{"length", 2}})));
}

TEST_F(Onnx, WrittenTensorsAreInputsAndOutputsAndTheRestAreWeights) {
  const Tensor weight = tensor({2.0, 3.0}), total = zeros({2});
  const auto step = [&](const Tensor& x) { return total.add_(x.mul_(weight)).neg(); };
  const ExportOptions options{
      .parameters = {{"weight", weight}}, .buffers = {{"total", total}}, .input_names = {"x"}};
  const ExportedProgram program = export_program(step, ones({2}), options);
  weight[1] = 4;
  const onnx::GraphProto graph = saved(program, {.output_names = {"y"}}).graph();
  EXPECT_THAT(names(graph.input()), ElementsAre("x", "total"));
  EXPECT_THAT(names(graph.output()), ElementsAre("y", "x.new", "total.new"));
  ASSERT_THAT(names(graph.initializer()), ElementsAre("weight"));
  EXPECT_THAT(floats_in(graph.initializer(0).raw_data()), HasValues({2, 4}));
}

TEST_F(Onnx, ANamedBufferThatIsOnlyReadIsAnOptionalInput) {
  const Tensor rate = tensor(0.5), idle = ones({2}), unnamed = ones({2});
  const ExportedProgram program =
      export_program([&](const Tensor& x) { return x * rate + unnamed; }, ones({2}),
                     {.buffers = {{"rate", rate}, {"idle", idle}}});
  const onnx::GraphProto graph = saved(program).graph();
  EXPECT_THAT(names(graph.input()), ElementsAre("input0", "rate"));
  EXPECT_THAT(names(graph.initializer()), ElementsAre("constant0", "rate"));
  EXPECT_THAT(names(saved(program, {.freeze_buffers = true}).graph().input()),
              ElementsAre("input0"));
}

TEST_F(Onnx, NoArgumentIsIgnoredBecauseOfItsExample) {
  const Tensor x = ones({2});
  const auto twice = [](const Tensor& a, const Tensor& b) { return a.add_(1) - b; };
  EXPECT_THAT(refusal_of(export_program(twice, {x, x})),
              HasSubstr("the example for `input0` is also that of another argument"));
  const auto shift = [&](const Tensor& a) { return a.add_(1) - x; };
  EXPECT_THAT(refusal_of(export_program(shift, x)), HasSubstr("that the function closes over"));
}

TEST_F(Onnx, RefusesAProgramThatWouldLoseAHook) {
  const Tensor weight = ones({2}).requires_grad_();
  const ExportedProgram step =
      export_program([&](const Tensor& x) { (x * weight).sum().backward(); }, ones({2}));
  weight.register_hook([](const Tensor& gradient) { return gradient * 2; });
  EXPECT_THAT(refusal_of(step), HasSubstr("hook"));
}

TEST_F(Onnx, RefusesAStepThatWouldGiveAnUntakenBranchAGradient) {
  const Tensor weight = ones({}).requires_grad_();
  const auto step = [&](const Tensor& x) {
    cond(
        x > 0, [&] { return x * weight; }, [&] { return x * 2; })
        .backward();
  };
  EXPECT_THAT(refusal_of(export_program(step, ones({}))), HasSubstr("zero_grad(false)"));
}

TEST_F(Onnx, DataFileLiesBesideTheTargetOfALink) {
  const Tensor weight = ones({600});
  create_directory(folder_ / "store");
  create_symlink(std::filesystem::path("store/v2.onnx"), path_);
  save_onnx(path_, export_program([&](const Tensor& x) { return x * weight; }, ones({600})),
            {.external_data_from = 0});
  EXPECT_EQ(file_size(folder_ / "store/v2.onnx.data"), 2400);
  EXPECT_FALSE(exists(folder_ / "model.onnx.data"));
  EXPECT_NO_THROW(onnx::checker::check_model((folder_ / "store/v2.onnx").string()));
}

TEST_F(Onnx, OnlyALongSumIsMadeInFloat64) {
  const auto nodes_for = [&](int64_t rows) {
    return types(
        saved(export_program([](const Tensor& x) { return x.sum(0, true); }, ones({rows, 2})))
            .graph());
  };
  EXPECT_THAT(nodes_for(100), ElementsAre("ReduceSum"));
  EXPECT_THAT(nodes_for(1000), ElementsAre("Cast", "ReduceSum", "Cast"));
}

TEST_F(Onnx, WriteBacksThatTheGraphKeptAreTheSameOutputs) {
  const auto twice = [](const Tensor& x) { x.mul_(2); };
  const onnx::GraphProto graph =
      saved(export_program(twice, ones({2}), {.keep_input_mutations = true})).graph();
  EXPECT_THAT(names(graph.output()), ElementsAre("input0.new"));
  EXPECT_THAT(types(graph), ElementsAre("Mul"));
}

TEST_F(Onnx, OverlappingInputsComeWithTheMemoryThatTheyShare) {
  const Tensor all = ones({6});
  const auto add = [](const Tensor& a, const Tensor& b) { a.add_(b); };
  const onnx::ModelProto model = saved(
      export_program(add, {all.slice(0, 2, 5), all.slice(0, 1, 4)}, {.input_names = {"a", "b"}}));
  EXPECT_THAT(names(model.graph().input()), ElementsAre("a", "b", "a.storage"));
  EXPECT_THAT(names(model.graph().output()), ElementsAre("a.new", "b.new", "a.storage.new"));
  EXPECT_EQ(model.metadata_props(0).key(), "a.storage.byte_offset");
  EXPECT_EQ(model.metadata_props(0).value(), "-4");
}

TEST_F(Onnx, StretchesOfOneMemoryHaveNamesOfTheirOwn) {
  const auto reach = [](const Tensor& x) {
    const Tensor near = x.as_strided({2}, {1}, 3).neg();
    return near + x.as_strided({2}, {1}, 6);
  };
  const onnx::GraphProto graph = saved(export_program(reach, ones({8}).slice(0, 0, 2))).graph();
  EXPECT_THAT(names(graph.input()), ElementsAre("input0", "input0.storage", "input0.storage2"));
}

TEST_F(Onnx, AGradientThatIsWrittenAndThenReplacedHasOneNewValue) {
  const Tensor w = ones({2}).requires_grad_();
  w.mutable_grad() = ones({2});
  const auto rescale = [&](const Tensor& x) { w.mutable_grad() = w.grad().mul_(x).neg(); };
  const onnx::GraphProto graph =
      saved(export_program(rescale, ones({2}), {.parameters = {{"w", w}}})).graph();
  EXPECT_THAT(names(graph.output()), ElementsAre("w.grad.new"));
  EXPECT_THAT(types(graph), ElementsAre("Mul", "Neg"));
}

TEST_F(Onnx, ValuesSavedForTheBackwardPassAreLeftOut) {
  const Tensor weight = ones({2}).requires_grad_();
  const auto layer = [&](const Tensor& x) { return (x * weight).tanh(); };
  const ExportedProgram program = export_program(layer, ones({2}));
  ASSERT_TRUE(program.has_backward());
  const onnx::GraphProto graph = saved(program).graph();
  EXPECT_THAT(names(graph.output()), ElementsAre("output0"));
  EXPECT_THAT(types(graph), ElementsAre("Mul", "Tanh"));
}

TEST_F(Onnx, CallsAndGradModesAreInlinedUnderTheirLabels) {
  const Tensor x = ones({2}).requires_grad_();
  ExportedProgram program = export_program(
      [](const Tensor& x) {
        const Tensor y = x.exp();
        const NoGradGuard no_grad;
        const LabelGuard label("tail");
        return y.neg();
      },
      x);
  program.transform(
      [](Graph& graph) { graph = split_graph(graph, [](const ir::Node&) { return 0; }); });
  const onnx::GraphProto graph = saved(program).graph();
  ASSERT_THAT(types(graph), ElementsAre("Exp", "Neg"));
  EXPECT_THAT(graph.node(1).name(), StartsWith("tail/Neg"));
}

TEST_F(Onnx, LargeWeightsGoToASecondFileEachOnAPage) {
  const Tensor a = arange(600.0), b = arange(600.0).view({2, 300}).t(), small = ones({600}, kBool);
  const auto mix = [&](const Tensor& x) { return where(small, x * a, b.flatten()); };
  const ExportedProgram program =
      export_program(mix, ones({600}), {.parameters = {{"a", a}, {"b", b}, {"small", small}}});
  saved(program);
  EXPECT_FALSE(exists(folder_ / "model.onnx.data"));

  std::vector<std::string> places;
  const onnx::ModelProto model = saved(program, {.external_data_from = 2400});
  for (const onnx::TensorProto& weight : model.graph().initializer()) {
    for (const auto& entry : weight.external_data()) places.push_back(entry.value());
  }
  EXPECT_THAT(places,
              ElementsAre("model.onnx.data", "0", "2400", "model.onnx.data", "4096", "2400"));
  const std::string data = folder_.read("model.onnx.data");
  EXPECT_TRUE(floats_in(data.substr(0, 2400)).equal(a));
  EXPECT_TRUE(floats_in(data.substr(4096)).equal(b.flatten()));
}

TEST_F(Onnx, WeightsHaveTheValuesThatAGuardShows) {
  const Tensor weight = ones({2});
  const ExportedProgram program =
      export_program([&](const Tensor& x) { return x * weight; }, ones({2}));
  const FunctionalizeGuard guard;
  weight[0].add_(1);
  EXPECT_THAT(floats_in(saved(program).graph().initializer(0).raw_data()), HasValues({2, 1}));
}

TEST_F(Onnx, RefusalNamesTheOperatorAndItsPlaceAndLeavesTheFile) {
  folder_.write("model.onnx", "old");
  const auto noisy = [](const Tensor& x) {
    const LabelGuard block("block.3"), part("noise");
    return x + rand({2});
  };
  EXPECT_EQ(refusal_of(export_program(noisy, ones({2}))),
            "save_onnx: " + path_.string() +
                ": rand.generator: ONNX cannot draw the numbers of limpid's generator; draw them "
                "outside and pass them as an input (in `block.3/noise`)");
  EXPECT_THAT(
      refusal_of(export_program([](const Tensor& x) { return x.neg().view(kInt32); }, ones({2}))),
      HasSubstr("view.dtype: opset 17 cannot read the bits of float32 as int32; convert the values "
                "with to (in node "));
  EXPECT_EQ(folder_.read("model.onnx"), "old");
}

struct Mystery {
  static constexpr auto schema = "test::mystery(Tensor self) -> Tensor";
  Spec shape(Operands in) const { return {in[0].sizes(), in[0].dtype()}; }
};

TEST_F(Onnx, RefusesAUsersOperator) {
  register_operator<Mystery>(
      [](const Mystery&, Operands in, Operands out) { out[0].copy_(in[0]); });
  const ExportedProgram program =
      export_program([](const Tensor& x) { return call(Mystery{}, x); }, ones({2}));
  EXPECT_THAT(
      refusal_of(program),
      EndsWith("test::mystery: ONNX has no such operator; write it in terms of the built-in "
               "ones (in node 1 of 1; a LabelGuard would name it)"));
}

TEST_F(Onnx, RefusesBadNamesPathsAndPrograms) {
  const auto twice = [](const Tensor& x) { return x * 2; };
  const ExportedProgram program = export_program(twice, ones({2}), {.input_names = {"x"}});
  EXPECT_THAT(refusal_of(program, {.output_names = {"x"}}),
              HasSubstr("`x` names two of the inputs"));
  EXPECT_THAT(refusal_of(program, {.output_names = {""}}), HasSubstr("got an empty one"));
  EXPECT_THAT(refusal_of(program, {.output_names = {"y", "z"}}),
              HasSubstr("expected at most 1 output names, got 2"));
  EXPECT_THAT(refusal([&] { save_onnx(folder_ / "absent/model.onnx", program); }),
              HasSubstr("No such file or directory"));
  EXPECT_THAT(refusal_of(export_program([](const Tensor&) {}, ones({2}))),
              HasSubstr("expected a program that returns or writes a tensor"));
  const Tensor weight = ones({2}, TensorOptions().device(kMeta));
  EXPECT_THAT(refusal_of(export_program([&](const Tensor& x) { return x * weight; }, weight.clone(),
                                        {.parameters = {{"w", weight}}})),
              HasSubstr("`w` is on the Meta device"));
  EXPECT_TRUE(is_empty(folder_.path()));
}

TEST_F(Onnx, AUsersNameNeverMeetsAMadeUpOne) {
  const auto negate = [](const Tensor& x) { return x.neg(); };
  const onnx::GraphProto graph =
      saved(export_program(negate, ones({2}), {.input_names = {"Neg_0"}})).graph();
  EXPECT_THAT(graph.node(0).output(), Not(Contains("Neg_0")));
}

}  // namespace
}  // namespace limpid::test
