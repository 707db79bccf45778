// The options of the examples that generate text.
#pragma once

#include <common/command_line.h>
#include <common/sampling.h>

#include <cstdint>
#include <string>

namespace examples {

struct TextOptions {
  /// Parsing `line` will then set the members.
  void add_to(CommandLine& line) {
    line.add_option("--model", folder, "A model's folder, as transformers saves it")
        ->required()
        ->check(CLI::ExistingDirectory);
    line.add_option("--bits", bits, "Of each weight; 8 and 4 are quantized")
        ->check(CLI::IsMember({32, 8, 4}));
    line.add_option("--tokens", tokens, "The most tokens to add")->check(CLI::Range(1, 1000000));
    line.add_option("--temperature", sampling.temperature, "0 takes the likeliest token")
        ->check(CLI::Range(0.0, 100.0));
    line.add_option("--top-k", sampling.top_k, "How many of the likeliest may be drawn")
        ->check(CLI::Range(1, 1000000));
    line.add_option("--top-p", sampling.top_p, "Of those, the fewest with this probability")
        ->check(CLI::Range(0.0, 1.0));
    line.add_option("--seed", seed, "For the draws");
    line.add_option("--logits", logits_file,
                    "A safetensors file to write with the tokens and each step's logits");
  }

  int64_t tokens;
  std::string folder, logits_file;
  int bits = 32;
  Sampling sampling;
  std::uint64_t seed = 0;
};

}  // namespace examples
