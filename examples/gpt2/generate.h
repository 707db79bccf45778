// The loop that continues a text, one token at a time.
#pragma once

#include <common/run_mode.h>
#include <gpt2/model.h>

namespace gpt2 {

struct Sampling {
  /// At 0 the likeliest token is always taken.
  double temperature = 0;
  /// How many of the likeliest tokens may be drawn.
  int64_t top_k = 40;
};

inline Tensor choose_token(const Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return logits.argmax(0, /*keepdim=*/true);
  const auto [best, tokens] = logits.topk(std::min(sampling.top_k, logits.size(0)));
  // With the largest logit at 0, no temperature is so small that the quotient overflows upward.
  const Tensor scaled = (best - best[0]).to(limpid::kFloat64) / sampling.temperature;
  return tokens.index_select(0, scaled.softmax(0).multinomial(1));
}

/// Calls `take(token, logits)` for each new token until it returns false, which it must do before
/// the model's caches are full.
inline void generate(const Model& model, const examples::RunMode& mode,
                     const std::vector<int64_t>& prompt, const Sampling& sampling,
                     const std::function<bool(int64_t, const Tensor&)>& take) {
  using examples::Inputs;
  const auto start = mode.prepare([&](const Inputs& in) { return model.prompt(in[0]); });
  const auto step = mode.prepare([&](const Inputs& in) { return model.decode(in[0], in[1]); });

  Tensor logits = start({limpid::tensor(prompt, model.device())});
  for (const Tensor position = limpid::full({1}, std::ssize(prompt), model.device());;
       position.add_(1)) {
    const Tensor token = choose_token(logits, sampling);
    if (!take(token.item<int64_t>(), logits)) return;
    logits = step({token, position});
  }
}

}  // namespace gpt2
