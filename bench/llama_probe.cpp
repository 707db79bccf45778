// limpid's side of llama.py. `llama_probe gpt2|llama FOLDER BITS` loads a model, and then answers
// each line of its input with a number:
//
//   decode THREADS TOKENS              seconds a token, from an empty context
//   prompt THREADS TOKENS              seconds for all
//   perplexity THREADS WINDOWS FILE    over the second half of each window of 512 tokens
#include <chat/model.h>
#include <common/tokenizer.h>
#include <gpt2/model.h>

#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <sstream>

#include "stopwatch.h"

namespace {

using namespace limpid;

constexpr int64_t kWindow = 512;

struct Model {
  std::function<Tensor(const Tensor& tokens, int64_t position)> extend;
  /// The logits after each token.
  std::function<Tensor(const Tensor& tokens)> score;
};

Model load(const std::string& kind, const std::filesystem::path& folder, int bits) {
  if (kind == "gpt2") {
    const auto config = gpt2::Config::read(folder / "config.json");
    const auto model = std::make_shared<gpt2::Model>(config, gpt2::load_weights(folder, config),
                                                     kWindow, kCPU, bits);
    return {std::bind_front(&gpt2::Model::extend, model),
            std::bind_front(&gpt2::Model::score, model)};
  }
  const auto model = std::make_shared<chat::Model>(chat::Config::read(folder),
                                                   load_safetensors(folder), kWindow, bits);
  return {std::bind_front(&chat::Model::extend, model),
          [model](const Tensor& tokens) { return model->forward(tokens, 0); }};
}

// The windows, and the tokens in them that count, are those of llama-perplexity.
double perplexity(const Model& model, const Tensor& text, int64_t windows) {
  windows = std::min(windows, text.size(0) / kWindow);
  double loss = 0;
  for (int64_t i = 0; i < windows; ++i) {
    const Tensor tokens = text.narrow(0, i * kWindow, kWindow);
    const Tensor logits = model.score(tokens).slice(0, kWindow / 2, -1);
    loss += cross_entropy_loss(logits, tokens.slice(0, kWindow / 2 + 1)).item<double>();
  }
  return std::exp(loss / static_cast<double>(windows));
}

double answer(const Model& model, const std::filesystem::path& folder, const std::string& job,
              int64_t count) {
  if (job == "perplexity") {
    std::string file;
    std::getline(std::cin >> std::ws, file);
    const std::string text = (std::ostringstream() << std::ifstream(file).rdbuf()).str();
    return perplexity(model, tensor(examples::Tokenizer(folder).encode_text(text)), count);
  }
  const Tensor tokens = randint(0, 40000, {count});
  if (job == "prompt") return bench::seconds([&] { model.extend(tokens, 0); });
  model.extend(tokens.narrow(0, 0, 1), 0);
  const double all = bench::seconds([&] {
    for (int64_t i = 0; i < count; ++i) model.extend(tokens.narrow(0, i, 1), i);
  });
  return all / static_cast<double>(count);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const NoGradGuard no_grad;
  const Model model = load(argv[1], argv[2], std::stoi(argv[3]));
  std::string job;
  for (int64_t threads = 0, count = 0; std::cin >> job >> threads >> count;) {
    set_num_threads(static_cast<int>(threads));
    std::cout << fmt::format("{}\n", answer(model, argv[2], job, count)) << std::flush;
  }
}
