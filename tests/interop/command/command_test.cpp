// The `limpid` command, in a process that has none of the functions' code.
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>

#include <interop/sample_programs.h>
#include <support/matchers.h>
#include <support/run_program.h>

namespace limpid::test {
namespace {

using ::testing::Contains;
using ::testing::Pair;
using ::testing::StartsWith;
using Named = std::map<std::string, Tensor>;

Outcome command(std::vector<std::string> arguments) {
  return run_program(COMMAND_PATH, std::move(arguments));
}

struct Command : ::testing::Test {
  void save(const std::string& sample) const { save_program(file, sample_programs().at(sample)); }

  Outcome attempt(const Named& inputs, std::vector<std::string> options = {}) const {
    save_safetensors(in, inputs);
    options.insert(options.begin(), {"run", "--inputs", in, file, "--outputs", out});
    return command(options);
  }
  Named run(const Named& inputs, const std::vector<std::string>& options = {}) const {
    const Outcome outcome = attempt(inputs, options);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return load_safetensors(out).tensors;
  }

  ScratchFolder folder;
  std::string file = folder / "a program", in = folder / "in", out = folder / "out";
};

TEST_F(Command, ShowPrintsTheSignatureAndTheGraph) {
  save("with_backward");
  const ExportedProgram program = load_program(file);
  EXPECT_EQ(command({"show", file}).out, program.signature().str() + program.graph().str() +
                                             "\nbackward:\n" + program.backward_signature().str() +
                                             program.backward_graph().str());
  EXPECT_EQ(command({"show", file, "--dot"}).out,
            program.graph().dot() + program.backward_graph().dot());
}

TEST_F(Command, RunTakesATrainingStepAndGoesOnFromItsOutputs) {
  save("training_step");
  EXPECT_THAT(
      run({{"x", tensor({{1.0, -2.0}, {3.0, 4.0}})}}),
      ElementsAre(Pair("output0", HasValues({8})), Pair("output1", HasValues({0, -2})),
                  Pair("output2", HasValues({1})), Pair("steps", HasValues({1})),
                  Pair("weight", HasValues({-1, 1})), Pair("weight.grad", HasValues({4, 2})),
                  Pair("x", HasValues({0, -2, 3, 4}))));
  const Named second = run({{"x", ones({2, 2})}}, {"--inputs", out});
  EXPECT_THAT(second.at("weight"), HasValues({-2.5, 0}));
  EXPECT_THAT(second.at("steps"), HasValues({2}));
}

TEST_F(Command, RunLaysInputsOutAsTheExamplesWere) {
  const NoGradGuard untracked;
  const Tensor strided = zeros({9, 9}).slice(0, 5, 8).slice(1, 1, 3).t();
  save_program(file, export_program([](const Tensor& a, const Tensor& b) { return a.add_(b) * 2; },
                                    {strided, ones({3}).expand({2, 3}).requires_grad_()}));
  const Tensor a = arange(6, kFloat32).view({2, 3});
  EXPECT_THAT(run({{"input0", a}, {"input1", a[0].expand({2, 3})}}),
              ElementsAre(Pair("input0", HasValues({0, 2, 4, 3, 5, 7})),
                          Pair("output0", HasValues({0, 4, 8, 6, 10, 14}))));
  EXPECT_THAT(complaint(attempt({{"input0", a}, {"input1", a}})),
              HasSubstr("elements of \"input1\" shared memory"));
}

TEST_F(Command, RunKeepsInputsThatShareMemoryTogether) {
  save("aliased_inputs");
  const Tensor base = arange(6, kFloat32), first = base.slice(0, 0, 4);
  EXPECT_THAT(
      run({{"input0", first}, {"input1", base.slice(0, 2)}}),
      ElementsAre(Pair("input0", HasValues({0, 2, 4, 6})), Pair("input1", HasValues({4, 6, 4, 5})),
                  Pair("output0", HasValues({6, 4, 5})), Pair("output1", HasValues({1, 3, 5, 7}))));
  EXPECT_THAT(complaint(attempt({{"input0", first}, {"input1", first}})),
              HasSubstr("shared memory"));
}

TEST_F(Command, RunReadsAndWritesTheGradientsOfArguments) {
  save("gradients_of_arguments");
  EXPECT_THAT(run({{"x", tensor({1.0, 2.0})}, {"y", tensor({3.0, 4.0})}, {"x.grad", ones({2})}}),
              ElementsAre(Pair("x.grad", HasValues({4, 5})), Pair("y.grad", HasValues({1, 2}))));
}

TEST_F(Command, RunTakesProgramsThatLoopOrAddressAStorage) {
  save("looped");
  EXPECT_EQ(command({"run", file, "--outputs", out}).status, 0);
  EXPECT_THAT(load_safetensors(out).tensors, ElementsAre(Pair("output0", HasValues({16}))));
  save("addressed_storage");
  EXPECT_THAT(run({{"input0", arange(4, kFloat32)}}),
              Contains(Pair("input0", HasValues({0, -1, 2, -3}))));
}

TEST_F(Command, RunDrawsTheNumbersOfItsSeed) {
  save_program(file, export_program([] { return rand({4}); }, std::tuple()));
  manual_seed(7);
  EXPECT_TRUE(equal(run({}, {"--seed", "7"}).at("output0"), rand({4})));
}

TEST_F(Command, BenchNeedsNoInputs) {
  save("training_step");
  const Outcome outcome = command({"bench", file, "--seconds", "0"});
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("\neager [ .0-9]+\ncompiled [ .0-9]+\n"));
}

TEST_F(Command, BadInputGetsAMessageAndNoOutput) {
  save("training_step");
  EXPECT_EQ(complaint(attempt({{"X", ones({2, 2})}})),
            "limpid: the program has no input `X`; passing over it\n"
            "limpid: --inputs: expected a float32[2, 2] named \"x\"\n");
  EXPECT_THAT(complaint(attempt({{"x", ones({2, 2}, kFloat64)}})),
              HasSubstr("expected \"x\" to be a float32[2, 2], got a float64[2, 2]"));
  EXPECT_THAT(complaint(command({"run", file, "--outputs", file})), HasSubstr("the program's own"));
  EXPECT_THAT(complaint(command({"run", file})), HasSubstr("--outputs is required"));
  EXPECT_THAT(complaint(command({"show", in})), StartsWith("limpid: load_program: " + in));
  EXPECT_THAT(complaint(command({})), HasSubstr("subcommand"));
  EXPECT_FALSE(std::filesystem::exists(out));
}

TEST_F(Command, OutputsOfOneNameAreRefused) {
  save_program(file, export_program([](const Tensor& x) { return x.neg_() + 1; }, ones({1}),
                                    {.input_names = {"output0"}}));
  EXPECT_THAT(complaint(attempt({{"output0", ones({1})}})), HasSubstr("two outputs are named"));
}

}  // namespace
}  // namespace limpid::test
