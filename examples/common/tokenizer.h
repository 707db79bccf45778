// GPT-2's byte-level byte-pair encoding: text is split into words, each word into bytes, and
// neighbours are then merged in the order that training found. Nothing of a text is lost.
#pragma once

#include <common/tokenizer_config.h>

#include <array>
#include <memory>
#include <optional>
#include <string_view>

namespace examples {

/// The character that stands for `byte` in a vocabulary's files, in UTF-8.
const std::string& spelling(unsigned char byte);

class Tokenizer {
 public:
  /// From a model's folder.
  explicit Tokenizer(const std::filesystem::path& folder);

  /// Refuses text that is not UTF-8, or has a byte that the vocabulary lacks.
  std::vector<int64_t> encode(std::string_view text) const;
  /// Likewise, but gives no control token: it adds none, and takes "<|endoftext|>" as characters.
  std::vector<int64_t> encode_text(std::string_view text) const;
  int64_t control_token(const std::string& content) const;
  /// A token's bytes, which may be only part of a character; none for an unknown token.
  std::string decode(int64_t token) const;

 private:
  class Pattern;
  struct Merge {
    std::size_t rank;
    int64_t result;
  };

  int64_t token_spelt(const std::string& spelt) const;
  void add_merge(const std::string& pair);
  void require_every_merge() const;
  void encode_special(std::string_view text, bool controls, std::vector<int64_t>& tokens) const;
  void encode_plain(std::string text, std::size_t cuts_made, std::vector<int64_t>& tokens) const;
  void encode_word(std::string_view word, std::vector<int64_t>& tokens) const;

  TokenizerConfig config_;
  std::unordered_map<int64_t, std::string> spellings_;
  std::vector<std::shared_ptr<const Pattern>> cuts_;
  std::array<std::optional<int64_t>, 256> byte_tokens_;
  std::map<std::pair<int64_t, int64_t>, Merge> merges_;
};

}  // namespace examples
