// How a language model's next token is chosen from its logits.
#pragma once

#include <limpid/limpid.h>

#include <algorithm>

namespace examples {

struct Sampling {
  /// At 0 the likeliest token is always taken.
  double temperature = 0;
  /// How many of the likeliest tokens may be drawn.
  int64_t top_k = 40;
  /// Of those, the fewest that together have this much of the probability.
  double top_p = 1;
};

/// From [vocabulary] to int64 [1]. It draws from this thread's generator.
inline limpid::Tensor choose_token(const limpid::Tensor& logits, const Sampling& sampling) {
  if (sampling.temperature == 0) return logits.argmax(0, /*keepdim=*/true);
  const auto [best, tokens] = logits.topk(std::min(sampling.top_k, logits.size(0)));
  // With the largest logit at 0, no temperature is so small that the quotient overflows upward.
  const auto odds = ((best - best[0]).to(limpid::kFloat64) / sampling.temperature).softmax(0);
  const auto likelier = odds.cumsum(0) - odds;
  return tokens.index_select(0, odds.masked_fill(likelier > sampling.top_p, 0).multinomial(1));
}

}  // namespace examples
