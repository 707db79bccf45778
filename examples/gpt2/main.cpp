// Continues a prompt with GPT-2. The text goes to standard output, and all else to standard error.
#include <common/devices.h>
#include <common/text_options.h>
#include <common/tokenizer.h>
#include <common/utf8_stream.h>
#include <gpt2/generate.h>

#include <fmt/core.h>

#include <chrono>

namespace {

using limpid::Tensor;
using Clock = std::chrono::steady_clock;

struct Options : examples::TextOptions {
  std::string prompt, device = "cpu";
};

double seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

void run(const Options& options, const examples::RunMode& mode) {
  const std::filesystem::path folder = options.folder;
  const auto config = gpt2::Config::read(folder / "config.json");
  const examples::Tokenizer tokenizer(folder);
  const std::vector<int64_t> prompt = tokenizer.encode(options.prompt);
  if (prompt.empty()) throw std::runtime_error("the prompt is empty; give some text to continue");
  const int64_t room = config.positions - std::ssize(prompt);
  if (room < 1) {
    throw std::runtime_error(
        fmt::format("the prompt has {} tokens, and this model takes at most {}", prompt.size(),
                    config.positions - 1));
  }
  const int64_t wanted = std::min(options.tokens, room);
  const gpt2::Model model(config, gpt2::load_weights(folder, config), std::ssize(prompt) + wanted,
                          examples::open_device(options.device), options.bits);

  std::cout << options.prompt << std::flush;
  limpid::manual_seed(options.seed);
  examples::Utf8Stream stream;
  std::vector<int64_t> tokens;
  std::vector<Tensor> all_logits;
  const Clock::time_point start = Clock::now();
  Clock::time_point first;
  gpt2::generate(model, mode, prompt, options.sampling, [&](int64_t token, const Tensor& logits) {
    if (tokens.empty()) first = Clock::now();
    tokens.push_back(token);
    if (!options.logits_file.empty()) all_logits.push_back(logits);
    if (token == config.end_token) return false;
    std::cout << stream.add(tokenizer.decode(token)) << std::flush;
    return std::ssize(tokens) < wanted;
  });
  std::cout << stream.finish() << '\n' << std::flush;

  fmt::print(stderr, "\n{}: {} prompt tokens in {:.2f} s, then {} new", mode.name, prompt.size(),
             seconds(first - start), tokens.size());
  if (tokens.size() > 1) {  // The first came with the prompt.
    fmt::print(stderr, " at {:.1f} tokens per second",
               (tokens.size() - 1) / seconds(Clock::now() - first));
  }
  const bool full = std::ssize(tokens) == room && room < options.tokens;
  fmt::print(stderr, "{}\n", full ? "; the model's context is full" : "");
  if (!options.logits_file.empty()) {
    limpid::save_safetensors(options.logits_file, {{"prompt", limpid::tensor(prompt)},
                                                   {"tokens", limpid::tensor(tokens)},
                                                   {"logits", limpid::stack(all_logits)}});
  }
}

}  // namespace

int main(int argc, char** argv) {
  Options options{{.tokens = 32}};
  examples::CommandLine line("Continues a prompt with GPT-2.");
  line.add_option("prompt", options.prompt, "The text to continue")->required();
  options.add_to(line);
  line.add_option("--device", options.device, examples::kDevicesHelp);
  return line.run(argc, argv, [&](const examples::RunMode& mode) { run(options, mode); });
}
