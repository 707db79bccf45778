// A conversation in ChatML, where a message is "<|im_start|>ROLE\nTEXT<|im_end|>\n". The model's
// caches are kept between turns, so it reads each token once unless old turns have to be dropped.
#pragma once

#include <chat/model.h>
#include <common/run_mode.h>
#include <common/sampling.h>
#include <common/tokenizer.h>

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace chat {

struct Reply {
  /// How many earlier exchanges were forgotten to make room.
  int64_t dropped = 0;
  /// How many tokens the model read before its first, and how many it chose.
  int64_t read = 0, written = 0;
  /// False if the limit on tokens or the end of the context cut it off.
  bool complete = false;
};

class Conversation {
 public:
  /// Gets each token's text as soon as that makes whole characters, and the logits that chose it.
  using Listener = std::function<void(const std::string& text, const Tensor& logits)>;

  /// The model and the tokenizer must outlive it. A reply ends at <|im_end|> or an end token.
  Conversation(const Model& model, const examples::Tokenizer& tokenizer,
               const examples::RunMode& mode, const std::optional<std::string>& system_prompt,
               std::vector<int64_t> end_tokens = {});
  Conversation(const Conversation&) = delete;

  /// Adds the user's message and the model's reply, of at most `most` tokens. A message that is
  /// refused changes nothing.
  Reply reply(const std::string& text, int64_t most, const examples::Sampling& sampling,
              const Listener& listener);

  /// The system prompt and the exchanges that are remembered.
  const std::vector<int64_t>& tokens() const { return tokens_; }

 private:
  void open(std::vector<int64_t>& tokens, const std::string& role, const std::string& text) const;
  void close(std::vector<int64_t>& tokens) const;
  int64_t make_room(int64_t wanted);
  Tensor next_logits();

  const examples::Tokenizer& tokenizer_;
  int64_t capacity_, opening_, closing_;
  std::vector<int64_t> end_tokens_, tokens_;
  /// How many of the tokens the system prompt has, and each exchange.
  int64_t system_length_;
  std::deque<int64_t> exchange_lengths_;
  /// How many of the tokens are in the model's caches.
  int64_t cached_ = 0;
  examples::Program extend_;
};

}  // namespace chat
