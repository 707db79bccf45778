// What a Llama-style model's folder says about its network and its conversations.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace chat {

struct Config {
  int64_t layers, width, inner_width, positions, vocabulary;
  /// Each key and value head serves `heads / key_heads` query heads.
  int64_t heads, key_heads, head_width;
  double epsilon;
  /// The radians by which each pair of a head's elements turns from one position to the next.
  std::vector<double> frequencies;
  /// Whether the embeddings also give the logits.
  bool tied;
  bool attention_bias, mlp_bias;
  std::vector<int64_t> end_tokens;

  /// From config.json and any generation_config.json. Refuses what Model does not compute.
  static Config read(const std::filesystem::path& folder);
};

/// Refuses a folder whose chat template is not ChatML, the form that Conversation writes. Returns
/// the system prompt that the template supplies to a conversation without one.
std::optional<std::string> read_chat_template(const std::filesystem::path& folder);

}  // namespace chat
