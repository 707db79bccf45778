// GPT-2 as one program, which takes a prompt of any length and then each new token.
#pragma once

#include <gpt2/model.h>

#include <limpid/graph/export.h>

namespace gpt2 {

/// It is called as `Model::extend` is, and writes the model's caches.
inline auto export_model(const Model& model, int64_t longest_prompt) {
  const int64_t capacity = model.caches().begin()->second.size(1);
  return limpid::export_program(
      [&](const Tensor& tokens, int64_t position) { return model.extend(tokens, position); },
      std::tuple(limpid::zeros({1}, limpid::kInt64), int64_t{0}),
      {.parameters = model.weights(),
       .buffers = model.caches(),
       .input_names = {"tokens"},
       .dynamic_sizes = {{"tokens", {{0, {"length", 1, longest_prompt}}}}},
       .dynamic_integers = {{1, {"position", 0, capacity - 1}}}});
}

}  // namespace gpt2
