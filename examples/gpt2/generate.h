// The loop that continues a text, one token at a time.
#pragma once

#include <common/run_mode.h>
#include <common/sampling.h>
#include <gpt2/model.h>

namespace gpt2 {

/// Calls `take(token, logits)` for each new token until it returns false, which it must do before
/// the model's caches are full.
inline void generate(const Model& model, const examples::RunMode& mode,
                     const std::vector<int64_t>& prompt, const examples::Sampling& sampling,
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
