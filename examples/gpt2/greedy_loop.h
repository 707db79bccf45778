// Greedy generation with no branch in C++, so that all of it captures: the stop test and the cache
// writes become part of one while_loop node.
#pragma once

#include <gpt2/model.h>

#include <limpid/graph/control_flow.h>

namespace gpt2 {

/// Returns room for `most` new tokens, and how many of them there are. The last may be `end_token`.
inline std::pair<Tensor, Tensor> generate_in_one_loop(const Model& model, const Tensor& prompt,
                                                      int64_t most, int64_t end_token) {
  const Tensor first = model.prompt(prompt).argmax(0, /*keepdim=*/true);
  const Tensor tokens = limpid::zeros({most}, limpid::kInt64),
               count = limpid::ones({1}, limpid::kInt64);
  tokens.slice(0, 0, 1).copy_(first);
  limpid::while_loop(
      [&](const Tensor& token) { return logical_and(count < most, token != end_token); },
      [&](const Tensor& token) {
        Tensor next = model.decode(token, count + (prompt.size(0) - 1)).argmax(0, true);
        tokens.index_copy_(0, count, next);
        count.add_(1);
        return next;
      },
      first);
  return {tokens, count};
}

}  // namespace gpt2
