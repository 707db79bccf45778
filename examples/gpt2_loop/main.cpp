// Exports all of GPT-2's greedy generation as one program, and checks it against eager mode.
#include <common/tokenizer.h>
#include <gpt2/generate.h>
#include <gpt2/greedy_loop.h>
#include <limpid/interop/program_file.h>

#include <CLI/CLI.hpp>

#include <iostream>

namespace {

using limpid::Tensor;

struct Options {
  std::string prompt, folder, file;
  int64_t tokens = 32;
};

void run(const Options& options) {
  const std::filesystem::path folder = options.folder;
  const auto config = gpt2::Config::read(folder / "config.json");
  const examples::Tokenizer tokenizer(folder);
  const std::vector<int64_t> prompt = tokenizer.encode(options.prompt);
  const int64_t most = std::min(options.tokens, config.positions - std::ssize(prompt));
  if (prompt.empty() || most < 1) {
    throw std::runtime_error("expected a prompt that is not empty and leaves room for more");
  }
  const gpt2::Model model(config, gpt2::load_weights(folder, config), std::ssize(prompt) + most);

  const auto program = limpid::export_program(
      [&](const Tensor& text) {
        return gpt2::generate_in_one_loop(model, text, most, config.end_token);
      },
      limpid::tensor(prompt),
      {.parameters = model.weights(), .buffers = model.caches(), .input_names = {"prompt"}});
  if (!options.file.empty()) limpid::save_program(options.file, program);
  const auto compiled = limpid::compile(program);

  std::vector<int64_t> expected;
  gpt2::generate(model, examples::kRunModes[0], prompt, {}, [&](int64_t token, const Tensor&) {
    expected.push_back(token);
    return token != config.end_token && std::ssize(expected) < most;
  });
  for (const auto& [tokens, count] :
       {program(limpid::tensor(prompt)), compiled(limpid::tensor(prompt))}) {
    if (tokens.slice(0, 0, count.item<int64_t>()).to_vector<int64_t>() != expected) {
      throw std::runtime_error("the program's tokens differ from eager mode's");
    }
  }
  std::cout << options.prompt;
  for (const int64_t token : expected) {
    if (token != config.end_token) std::cout << tokenizer.decode(token);
  }
  std::cout << "\n\nExported and compiled, the program gives these " << expected.size()
            << " tokens as eager mode does. Compiled, it makes these copies:\n"
            << compiled.explain();
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  CLI::App line("Exports GPT-2's greedy generation as one program with a while_loop.");
  line.add_option("prompt", options.prompt, "The text to continue")->required();
  line.add_option("--model", options.folder, "A Hugging Face GPT-2 model's folder")
      ->required()
      ->check(CLI::ExistingDirectory);
  line.add_option("--tokens", options.tokens, "The most tokens to add")
      ->check(CLI::Range(1, 1000000));
  line.add_option("--save", options.file, "A file to write the program to");
  CLI11_PARSE(line, argc, argv);
  try {
    run(options);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
}
