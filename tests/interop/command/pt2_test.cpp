// The `limpid` command on PyTorch's exported programs.
#include <limpid/interop/safetensors.h>

#include <interop/pt2/fixture.h>
#include <support/run_program.h>

namespace limpid::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::Not;
using ::testing::Pair;

struct Pt2Command : Pt2Test {
  Outcome command(const std::string& name, std::vector<std::string> options = {}) const {
    options.insert(options.begin(), {name, file});
    return run_program(COMMAND_PATH, options);
  }
  Outcome run(const NamedTensors& inputs) const {
    save_safetensors(in, inputs);
    return command("run", {"--inputs", in, "--outputs", out});
  }

  std::string in = folder / "in", out = folder / "out";
};

TEST_F(Pt2Command, ShowPrintsTheProgramWhateverItsFileIsCalled) {
  file = folder / "model";
  const Pt2Program model = sample("linear");
  EXPECT_EQ(command("show").out, model.str());
  EXPECT_THAT(command("show", {"--dot"}).out, HasSubstr("digraph"));
}

TEST_F(Pt2Command, RunGivesTheResultsAndWhatWasWritten) {
  for (const char* name : {"in_place", "decomposed"}) {
    sample(name);
    ASSERT_EQ(run({{"x", ones({1, 2})}, {"calls", tensor(4.0)}}).err, "");
    EXPECT_THAT(
        load_safetensors(out).tensors,
        ElementsAre(Pair("calls", HasValues({5})), Pair("output0", HasValues({5, 5, 0, 0})),
                    Pair("total", HasValues({1, 1, 0, 0})), Pair("x", HasValues({-1, -1}))));
  }
}

TEST_F(Pt2Command, RunTakesInputsByPositionAndRefusesBadOnes) {
  sample("linear");
  ASSERT_EQ(run({{"0", ones({1, 2})}}).err, "");
  EXPECT_THAT(load_safetensors(out).tensors, ElementsAre(Pair("output0", HasValues({3.5, 6.5}))));
  EXPECT_THAT(complaint(run({})), HasSubstr("expected a tensor named \"x\""));
  EXPECT_THAT(complaint(run({{"x", ones({65, 2})}})), HasSubstr("at most 64, got 65"));
  EXPECT_THAT(complaint(run({{"x", ones({1, 2})}, {"bias", ones({1})}})),
              HasSubstr("expected \"bias\" to be a float32[2], got a float32[1]"));
}

// A second call at position 1 would be out of range.
TEST_F(Pt2Command, BenchTimesEachModeFromTheSameState) {
  load(Pt2Writer().buffer("position", zeros({1}, kInt64)).input("x", {"1"}).graph(R"(
      y = aten.index_select self=x dim=0 index=position
      next = aten.add_.Tensor self=position other=1
      return y)"));
  const Outcome outcome = command("bench", {"--seconds", "0", "--threads", "1"});
  EXPECT_EQ(outcome.err, "");
  EXPECT_THAT(outcome.out,
              ContainsRegex("threads: 1\nmode .*\neager [ .0-9]+ 5\ncompiled [ .0-9]+ 5\n"));
  EXPECT_THAT(command("bench", {"--seconds", "0", "--mode", "compiled"}).out,
              ::testing::AllOf(HasSubstr("compiled"), Not(HasSubstr("eager"))));
}

TEST_F(Pt2Command, ConvertKeepsTheDynamicSizes) {
  sample("linear");
  const std::string converted = folder / "converted";
  EXPECT_EQ(command("convert", {converted}).out, "size x_0: from 1 to 64\n");
  file = converted;
  EXPECT_THAT(command("show").out, HasSubstr("%x: float32[x_0, 2]"));
  ASSERT_EQ(run({{"x", ones({2, 2})}}).err, "");
  EXPECT_THAT(load_safetensors(out).tensors,
              ElementsAre(Pair("output0", HasValues({3.5, 6.5, 3.5, 6.5}))));
  EXPECT_THAT(complaint(run({{"x", ones({65, 2})}})), HasSubstr("from 1 to 64, got 65"));
  EXPECT_THAT(complaint(command("show", {"--program", "other"})), HasSubstr("programs: main"));
}

#ifdef LIMPID_HAS_ONNX
TEST_F(Pt2Command, OnnxTakesTheSizesOfItsInputs) {
  sample("linear");
  ASSERT_EQ(command("onnx", {folder / "example.onnx"}).err, "");
  save_safetensors(in, {{"x", ones({7, 2})}});
  ASSERT_EQ(command("onnx", {folder / "seven.onnx", "--inputs", in}).err, "");
  EXPECT_THAT(folder.read("seven.onnx"), HasSubstr("Relu"));
  EXPECT_NE(folder.read("seven.onnx"), folder.read("example.onnx"));
}
#endif

}  // namespace
}  // namespace limpid::test
