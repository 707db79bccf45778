// GPT-2 as imperative tensor code, with a cache of keys and values that it writes in place.
//
// Neither pass reads an element in C++, and the shapes in `decode` do not depend on the position,
// so one captured graph serves every step.
#pragma once

#include <common/checkpoint.h>

#include <limpid/limpid.h>
#include <limpid/ops/quantized_tensor.h>

namespace gpt2 {

using limpid::NamedTensors;
using limpid::Tensor;

struct Config {
  int64_t layers, heads, width, inner_width, positions, vocabulary;
  double epsilon = 1e-5;
  /// The token that ends a text; -1 if there is none.
  int64_t end_token = -1;

  /// From a Hugging Face config.json. Refuses the variants that Model does not compute.
  static Config read(const std::filesystem::path& file);
  /// The sizes of each weight, under its name in Hugging Face's checkpoint.
  std::map<std::string, limpid::Dims> weight_sizes() const;
};

/// The weights in a model's folder, as float32.
NamedTensors load_weights(const std::filesystem::path& folder, const Config& config);

class Model {
 public:
  /// The caches have room for `capacity` tokens, and each `decode` attends over all that room.
  /// `bits` is 32, or 8 or 4 to quantize the matrices; the token embeddings then have 8.
  Model(const Config& config, NamedTensors weights, int64_t capacity,
        limpid::Device device = limpid::kCPU, int bits = 32);

  /// Starts a text with `tokens` (int64 [n]). Returns the logits of the next one ([vocabulary]).
  Tensor prompt(const Tensor& tokens) const;
  /// Adds `token` at `position` (both int64 [1]). Returns the logits of the next one.
  Tensor decode(const Tensor& token, const Tensor& position) const;
  /// Does the work of either: adds `tokens` from `position` on, and attends only to what is in use.
  Tensor extend(const Tensor& tokens, int64_t position) const;
  /// As `prompt`, but returns the logits of the token after each ([n, vocabulary]).
  Tensor score(const Tensor& tokens) const;

  limpid::Device device() const { return device_; }
  /// Those that are not quantized.
  const NamedTensors& weights() const { return weights_; }
  /// "h.N.attn.keys" and "h.N.attn.values", each of [heads, capacity, width / heads].
  const NamedTensors& caches() const { return caches_; }

 private:
  // With `visible` undefined, the tokens are the whole text and attend to each other. Otherwise
  // they attend to those of the first cached positions that it marks. Returns [n, width].
  Tensor forward(const Tensor& tokens, const Tensor& positions, const Tensor& visible) const;
  Tensor logits(const Tensor& x) const;
  Tensor attend(const std::string& layer, const Tensor& x, const Tensor& positions,
                const Tensor& visible) const;
  Tensor project(const std::string& layer, const Tensor& x) const;
  Tensor normalize(const std::string& layer, const Tensor& x) const;

  Config config_;
  NamedTensors weights_, caches_;
  std::map<std::string, limpid::QuantizedTensor> quantized_;  // By the name of the layer.
  int64_t capacity_;
  limpid::Device device_;
};

}  // namespace gpt2
