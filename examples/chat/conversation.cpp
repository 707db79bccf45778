#include <chat/conversation.h>

#include <common/utf8_stream.h>

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace chat {
namespace {

void append(std::vector<int64_t>& tokens, const std::vector<int64_t>& more) {
  tokens.insert(tokens.end(), more.begin(), more.end());
}

}  // namespace

Conversation::Conversation(const Model& model, const examples::Tokenizer& tokenizer,
                           const examples::RunMode& mode,
                           const std::optional<std::string>& system_prompt,
                           std::vector<int64_t> end_tokens)
    : tokenizer_(tokenizer),
      capacity_(model.capacity()),
      opening_(tokenizer.control_token("<|im_start|>")),
      closing_(tokenizer.control_token("<|im_end|>")),
      end_tokens_(std::move(end_tokens)),
      extend_(mode.prepare(
          [this, &model](const examples::Inputs& in) { return model.extend(in[0], cached_); })) {
  end_tokens_.push_back(closing_);
  if (system_prompt) {
    open(tokens_, "system", *system_prompt);
    close(tokens_);
  }
  system_length_ = std::ssize(tokens_);
}

Reply Conversation::reply(const std::string& text, int64_t most, const examples::Sampling& sampling,
                          const Listener& listener) {
  std::vector<int64_t> question;
  open(question, "user", text);
  close(question);
  open(question, "assistant", "");
  if (const int64_t needed = system_length_ + std::ssize(question); needed > capacity_) {
    throw std::runtime_error(
        fmt::format("the message takes {} tokens with the system prompt, and the context has {}; "
                    "shorten it, or raise --context",
                    needed, capacity_));
  }
  Reply reply{.dropped = make_room(std::ssize(question) + std::min(most, capacity_ / 4))};
  const int64_t start = std::ssize(tokens_);
  append(tokens_, question);
  reply.read = std::ssize(tokens_) - cached_;

  examples::Utf8Stream stream;
  for (bool last = false; !last;) {
    const Tensor logits = next_logits();
    const auto token = choose_token(logits, sampling).item<int64_t>();
    reply.complete = std::ranges::count(end_tokens_, token) > 0;
    last = ++reply.written >= most || reply.complete || cached_ == capacity_;
    if (!reply.complete) tokens_.push_back(token);
    std::string shown = reply.complete ? "" : stream.add(tokenizer_.decode(token));
    if (last) shown += stream.finish();
    listener(shown, logits);
  }
  close(tokens_);
  exchange_lengths_.push_back(std::ssize(tokens_) - start);
  return reply;
}

// The text cannot end the message or start another, whatever it spells.
void Conversation::open(std::vector<int64_t>& tokens, const std::string& role,
                        const std::string& text) const {
  tokens.push_back(opening_);
  append(tokens, tokenizer_.encode_text(role + '\n' + text));
}

void Conversation::close(std::vector<int64_t>& tokens) const {
  tokens.push_back(closing_);
  append(tokens, tokenizer_.encode_text("\n"));
}

// Drops the oldest exchanges, and returns how many. Those that stay move, and must be read again.
int64_t Conversation::make_room(int64_t wanted) {
  int64_t dropped = 0;
  for (; std::ssize(tokens_) + wanted > capacity_ && !exchange_lengths_.empty(); ++dropped) {
    const auto oldest = tokens_.begin() + system_length_;
    tokens_.erase(oldest, oldest + exchange_lengths_.front());
    exchange_lengths_.pop_front();
    cached_ = system_length_;
  }
  return dropped;
}

Tensor Conversation::next_logits() {
  Tensor logits = extend_({limpid::tensor(std::vector(tokens_.begin() + cached_, tokens_.end()))});
  cached_ = std::ssize(tokens_);
  return logits;
}

}  // namespace chat
