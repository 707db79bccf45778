// The examples' models as programs. LIMPID_TEST_GPT2 may name the folder of a real GPT-2.
#include <convnet/trainer.h>
#include <gpt2/exported.h>
#include <gpt2/greedy_loop.h>
#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>

#include <examples/run_example.h>
#include <support/matchers.h>

namespace limpid::test {
namespace {

constexpr int64_t kSteps = 20;

struct Gpt2Program : ::testing::Test {
  Gpt2Program() {
    manual_seed(1);
    if (const char* real = std::getenv("LIMPID_TEST_GPT2")) {
      config = gpt2::Config::read(std::filesystem::path(real) / "config.json");
      weights = gpt2::load_weights(real, config);
      return;
    }
    for (const auto& [name, sizes] : config.weight_sizes()) weights[name] = randn(sizes) * 0.5;
  }

  gpt2::Config config{2, 2, 16, 64, 32, 100};
  limpid::NamedTensors weights;
};

// Runs the program in another process and the function in this one.
void expect_same_steps(const ExportedProgram& program, auto function, const Tensor& first,
                       const Tensor& second) {
  const ScratchFolder folder;
  save_program(folder / "program", program);
  save_safetensors(folder / "in", {{"0", first}, {"1", second}});
  const Outcome outcome =
      run_example("replay", {folder / "program", folder / "in", folder / "out"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Tensor results = load_safetensors(folder / "out").at("results");
  for (int64_t step = 0; step < kSteps; ++step) {
    EXPECT_TRUE(allclose(results[step], function(first[step], second[step]))) << "step " << step;
  }
}

TEST_F(Gpt2Program, DecodeStepRunsInAnotherProcessAndCompiledCopiesNothing) {
  const gpt2::Model model(config, weights, kSteps);
  const Tensor tokens = randint(100, {kSteps, 1}), positions = arange(kSteps).view({kSteps, 1});
  const auto decode = [&](const Tensor& token, const Tensor& position) {
    return model.decode(token, position);
  };
  const auto program = export_program(decode, {tokens[0], positions[0]},
                                      {.parameters = model.weights(), .buffers = model.caches()});
  expect_same_steps(program, decode, tokens, positions);
  EXPECT_EQ(compile(program).explain().str(), "no copies\n");
}

TEST_F(Gpt2Program, OneFileServesEveryPromptAndThenDecoding) {
  const gpt2::Model model(config, weights, 12);
  const ScratchFolder folder;
  save_program(folder / "program", export_model(model, 6));
  const auto program = compile(load_program(folder / "program"));
  for (const int64_t length : {1, 4, 6}) {
    const Tensor prompt = randint(100, {length});
    Tensor expected = model.prompt(prompt);
    EXPECT_TRUE(allclose(program({prompt}, {0})[0], expected, 1e-3, 1e-3)) << length;
    for (int64_t position = length; position < 12; ++position) {
      const Tensor token = expected.argmax(0, true);
      expected = model.decode(token, full({1}, position));
      EXPECT_TRUE(allclose(program({token}, {position})[0], expected, 1e-3, 1e-3)) << position;
    }
  }
  EXPECT_THAT(program.str(), HasSubstr("min(length + position, 12)"));
  EXPECT_THAT(refusal([&] { program({randint(100, {3})}, {11}); }), HasSubstr("out of range"));
  EXPECT_EQ(compile(program.specialize({{"length", 1}, {"position", 5}})).explain().str(),
            "no copies\n");
}

TEST_F(Gpt2Program, WholeGenerationIsOneLoopThatStopsAndCopiesNoCache) {
  const gpt2::Model model(config, weights, 3 + kSteps);
  const Tensor prompt = tensor({5, 20, 31});
  std::vector<int64_t> expected{model.prompt(prompt).argmax().item<int64_t>()};
  for (int64_t position = 3; std::ssize(expected) < kSteps; ++position) {
    expected.push_back(
        model.decode(tensor({expected.back()}), tensor({position})).argmax().item<int64_t>());
  }
  for (const int64_t end_token : {int64_t{-1}, expected[kSteps / 2]}) {
    const auto end = std::ranges::find(expected, end_token);
    const std::vector<int64_t> wanted(expected.begin(), end == expected.end() ? end : end + 1);
    const auto program = export_program(
        [&](const Tensor& text) {
          return gpt2::generate_in_one_loop(model, text, kSteps, end_token);
        },
        prompt);
    const auto compiled = compile(program);
    for (const auto& [tokens, count] : {program(prompt), compiled(prompt)}) {
      EXPECT_EQ(tokens.slice(0, 0, count.item<int64_t>()).to_vector<int64_t>(), wanted);
    }
    for (const Explanation::Copy& copy : compiled.explain().copies) {
      EXPECT_LE(copy.bytes, kSteps * sizeof(int64_t)) << compiled.explain();
    }
  }
}

TEST(ConvnetProgram, TrainingStepRunsInAnotherProcess) {
  manual_seed(1);
  convnet::Trainer trainer;
  const Tensor images = randint(256, {kSteps, 4, 28, 28}).to(kUInt8),
               labels = randint(10, {kSteps, 4});
  const auto step = [&](const Tensor& batch, const Tensor& truth) {
    return trainer.step(batch, truth);
  };
  expect_same_steps(export_program(step, {images[0], labels[0]}, {.buffers = trainer.state()}),
                    step, images, labels);
}

}  // namespace
}  // namespace limpid::test
