#include <common/tokenizer.h>
#include <common/utf8_stream.h>
#include <gpt2/generate.h>

#include <examples/run_example.h>
#include <support/matchers.h>

#include <nlohmann/json.hpp>

namespace limpid::test {
namespace {

using nlohmann::json;

// The folder of a tiny random model. Tokens 0 to 255 are the bytes.
struct Gpt2 : ::testing::Test {
  enum Token : int64_t { kAa = 256, kHe, kSpaceT, kSpaceThe, kApostropheS, kEnd };

  Gpt2() {
    for (int byte = 0; byte < 256; ++byte) vocabulary[examples::spelling(byte)] = byte;
    for (const char* spelt : {"aa", "he", "Ġt", "Ġthe", "'s", "<|endoftext|>"}) {
      vocabulary.emplace(spelt, vocabulary.size());
    }
    folder.write("vocab.json", vocabulary.dump());
    folder.write("merges.txt", "#version: 0.2\r\na a\r\nh e\r\nĠ t\r\nĠt he\r\n' s\r\n");
    config = gpt2::Config::read(folder.write("config.json", settings.dump()));
    manual_seed(1);
    for (const auto& [name, sizes] : config.weight_sizes()) weights[name] = randn(sizes) * 0.5;
    save_safetensors(folder / "model.safetensors", weights);
  }

  Outcome run(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"--model", folder.path()});
    return run_example("gpt2", arguments);
  }

  ScratchFolder folder;
  json vocabulary;
  json settings{
      {"n_layer", 2}, {"n_head", 2}, {"n_embd", 16}, {"n_positions", 24}, {"vocab_size", 262}};
  gpt2::Config config;
  limpid::NamedTensors weights;
};

TEST_F(Gpt2, TokenizerMergesByRankWithinWords) {
  const auto check = [&] {
    const examples::Tokenizer tokenizer(folder.path());
    EXPECT_THAT(tokenizer.encode("he's  the"), ElementsAre(kHe, kApostropheS, ' ', kSpaceThe));
    EXPECT_THAT(tokenizer.encode("aaaaa t"), ElementsAre(kAa, kAa, 'a', kSpaceT));
    EXPECT_THAT(tokenizer.encode("!'s"), ElementsAre('!', '\'', 's'));
    EXPECT_THAT(tokenizer.encode("é<|endoftext|>\n"), ElementsAre(0xC3, 0xA9, kEnd, '\n'));
  };
  check();
  remove(folder / "merges.txt");
  json file = json::parse(R"({"model": {"merges": ["a a", "h e", ["Ġ", "t"], "Ġt he", "' s"]},
                              "added_tokens": [{"content": "<|endoftext|>", "id": 261}]})");
  file["model"]["vocab"] = vocabulary;
  folder.write("tokenizer.json", file.dump());
  check();
}

TEST_F(Gpt2, TokenizerLosesNothing) {
  const examples::Tokenizer tokenizer(folder.path());
  const std::string text = " the\t\r\n naïve\u00A0日本語 🙂 12'll <|endoftext|>  ";
  std::string decoded;
  for (const int64_t token : tokenizer.encode(text)) decoded += tokenizer.decode(token);
  EXPECT_EQ(decoded, text);
}

TEST(Utf8Stream, HoldsBackAPartialCharacterAndReplacesAMalformedOne) {
  examples::Utf8Stream stream;
  EXPECT_EQ(stream.add("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.add("\x99"), "");
  EXPECT_EQ(stream.add("\x82!"), "🙂!");
  EXPECT_EQ(stream.add("\xE6\x97!\x80"), "\uFFFD!\uFFFD");
  EXPECT_EQ(stream.add("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.add("\xC3"), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
}

TEST_F(Gpt2, DecodingFromTheCacheAgreesWithReadingTheWholeTextInEveryMode) {
  for (const examples::RunMode& mode : examples::kRunModes) {
    const gpt2::Model cached(config, weights, 12), uncached(config, weights, 12);
    cached.prompt(arange(12));  // What an earlier text leaves in the caches must not show.
    std::vector<int64_t> text{5, 200, 31};
    gpt2::generate(cached, mode, {5, 200, 31}, {}, [&](int64_t token, const Tensor& logits) {
      EXPECT_TRUE(allclose(logits, uncached.prompt(tensor(text)), 0, 1e-4)) << mode.name;
      EXPECT_EQ(logits[token].item<float>(), logits.max().item<float>());
      text.push_back(token);
      return text.size() <= 12;
    });
    EXPECT_EQ(text.size(), 13);
  }
}

TEST_F(Gpt2, FewerBitsGiveNearlyTheSameLogitsAtEachPosition) {
  const Tensor text = tensor({5, 200, 31, 77}, kInt64);
  const gpt2::Model exact(config, weights, 4);
  const Tensor expected = exact.score(text);
  EXPECT_TRUE(allclose(expected[1], exact.prompt(text.slice(0, 0, 2)), 0, 1e-4));
  const auto error = [&](int bits) {
    const Tensor logits = gpt2::Model(config, weights, 4, kCPU, bits).score(text);
    return ((logits - expected).norm() / expected.norm()).item<double>();
  };
  EXPECT_GT(error(8), 1e-4);
  EXPECT_LT(error(8), 0.05);
  EXPECT_GT(error(4), error(8));
  EXPECT_LT(error(4), 0.5);
  EXPECT_THAT(run({"he's", "--bits", "4"}).err, HasSubstr("tokens per second"));
}

TEST_F(Gpt2, ProgramDrawsTheSameTextInEveryModeUntilTheContextIsFull) {
  const std::string eager = run({"he's", "--temperature", "2"}).out;
  EXPECT_THAT(eager, ::testing::StartsWith("he's"));
  for (const examples::RunMode& mode : examples::kRunModes) {
    const Outcome outcome = run({"he's", "--temperature", "2", "--mode", std::string(mode.name),
                                 "--logits", folder / "run"});
    EXPECT_EQ(outcome.out, eager);
    EXPECT_THAT(outcome.err, HasSubstr("tokens per second; the model's context is full"));
    EXPECT_THAT(load_safetensors(folder / "run").at("logits").sizes(), ElementsAre(22, 262));
  }
  EXPECT_NE(run({"he's", "--temperature", "2", "--seed", "1"}).out, eager);
}

TEST_F(Gpt2, ProgramExplainsBadInput) {
  EXPECT_THAT(complaint(run({""})), HasSubstr("the prompt is empty"));
  EXPECT_THAT(complaint(run({std::string(24, 'x')})),
              HasSubstr("24 tokens, and this model takes at most 23"));
  EXPECT_THAT(complaint(run({"caf\xE9"})), HasSubstr("UTF-8"));
  EXPECT_THAT(complaint(run({"x", "--mode", "other"})), HasSubstr("mutations_and_views"));

  settings["n_embd"] = 32;
  folder.write("config.json", settings.dump());
  EXPECT_THAT(complaint(run({"x"})), HasSubstr("to have sizes [96], got [48]"));
  settings["activation_function"] = "relu";
  folder.write("config.json", settings.dump());
  EXPECT_THAT(complaint(run({"x"})), HasSubstr("config.json: expected activation_function"));
  remove(folder / "config.json");
  EXPECT_THAT(complaint(run({"x"})), HasSubstr("cannot read " + (folder / "config.json").string()));
}

}  // namespace
}  // namespace limpid::test
