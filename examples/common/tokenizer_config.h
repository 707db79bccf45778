// What a model's folder says about its tokenizer, from whichever files Hugging Face's libraries
// left there.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace examples {

struct TokenizerConfig {
  std::unordered_map<std::string, int64_t> vocabulary;
  /// In order of rank. Each is two tokens with a space between them.
  std::vector<std::string> merges;
  /// Tokens such as <|endoftext|>, which are found in the text before it is split into words.
  std::map<std::string, int64_t> special;
  /// Those of them with rules about what lies beside them, which Tokenizer does not follow.
  std::set<std::string> unsupported;
  /// Those that the files mark as no control tokens, but as parts of ordinary text.
  std::set<std::string> ordinary;
  /// Patterns that cut the text into pieces, one after another, before it is split into words.
  std::vector<std::string> cuts;
  /// Whether a piece that starts with no space is given one.
  bool add_prefix_space = false;
  /// What goes before and after every text.
  std::vector<int64_t> prefix, suffix;

  /// Reads tokenizer.json, or else vocab.json and merges.txt, and the files of settings beside
  /// them. Refuses the settings that Tokenizer cannot honour.
  static TokenizerConfig read(const std::filesystem::path& folder);
};

}  // namespace examples
