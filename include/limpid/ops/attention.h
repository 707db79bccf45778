// What `scaled_dot_product_attention` comes down to, once it has broadcast its operands.
//
// The query is [..., heads, queries, width], the key [..., key heads, keys, width] and the value
// [..., key heads, keys, value width], or each has its last two dimensions alone. A key head serves
// heads / key heads consecutive heads. The mask broadcasts to [..., heads, queries, keys], and
// holds bools that keep a score or numbers to add to it. A query that sees no key gives zeros.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct Attention {
  static constexpr auto schema =
      "attention(Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal,"
      " float scale) -> Tensor";
  static constexpr Traits traits = kExpensive;
  bool is_causal;
  double scale;
  Spec shape(Operands in) const;

  /// The whole matrix of masked scores, and its softmax, by simpler operators in at least float32.
  Tensor scores(const Tensor& query, const Tensor& key, const Tensor& mask) const;
  Tensor weights(const Tensor& query, const Tensor& key, const Tensor& mask) const;
};

/// The gradients of the query, the key and the value.
struct AttentionBackward {
  static constexpr auto schema =
      "attention_backward(Tensor query, Tensor key, Tensor value, Tensor? mask, Tensor grad,"
      " bool is_causal, float scale) -> (Tensor, Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  bool is_causal;
  double scale;
  Specs shape(Operands in) const;
};

}  // namespace limpid::ops
