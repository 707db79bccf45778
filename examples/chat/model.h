// A Llama-style decoder, with a cache of keys and values that it writes in place.
#pragma once

#include <chat/config.h>

#include <limpid/interop/safetensors.h>
#include <limpid/nn/linear.h>

#include <memory>
#include <vector>

namespace chat {

namespace nn = limpid::nn;
using limpid::Tensor;

class Block;

class Model : public nn::Module {
 public:
  /// The caches have room for `capacity` tokens. `bits` is 32, or 8 or 4 to quantize the weights.
  Model(const Config& config, const limpid::Safetensors& checkpoint, int64_t capacity,
        int bits = 32);

  /// Puts `tokens` (int64 [n]) into the text from `position` on, in place of what was there.
  /// Returns the logits of the token after each, [n, vocabulary].
  Tensor forward(const Tensor& tokens, int64_t position) const;
  /// Likewise, but only those after the last, [vocabulary].
  Tensor extend(const Tensor& tokens, int64_t position) const;

  int64_t capacity() const { return rotations_.size(0); }

 private:
  Tensor read(const Tensor& tokens, int64_t position) const;
  Tensor logits(const Tensor& x) const;

  double epsilon_;
  nn::Embedding embedding_ = nullptr;
  std::vector<std::shared_ptr<Block>> blocks_;
  Tensor norm_, rotations_;
  /// Empty if the embeddings serve.
  nn::Linear head_ = nullptr;
};

}  // namespace chat
