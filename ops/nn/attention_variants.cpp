// The forms of attention that PyTorch uses inside, and leaves in some exported programs.
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/composite.h"
#include "ops/nn/attention.h"
#include "ops/precision.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

double scale_for(const Tensor& query, std::optional<double> scale) {
  return scale.value_or(1 / std::sqrt(std::max<int64_t>(query.size(-1), 1)));
}

// The result, and the weights of the values.
TensorPair with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                        const Tensor& mask, double dropout_p, bool is_causal,
                        const Tensor& dropout_mask, std::optional<double> scale,
                        bool /*enable_gqa*/) {
  const Attention op{is_causal, scale_for(query, scale)};
  op.shape(detail::Borrowed(query, key, value, mask));
  require(!dropout_mask.defined(), "expected no dropout_mask; apply it to the weights instead");
  const Tensor weights = dropout(op.weights(query, key, mask), dropout_p, true);
  return {matmul(weights, repeat_heads(precise(value), query)).to(query.dtype()),
          weights.to(query.dtype())};
}

// The result, and the logsumexp of each query's scores in at least float32.
TensorPair with_logsumexp(const Tensor& query, const Tensor& key, const Tensor& value,
                          double dropout_p, bool is_causal, const Tensor& mask,
                          std::optional<double> scale) {
  const Tensor result =
      scaled_dot_product_attention(query, key, value, mask, dropout_p, is_causal, scale, true);
  const Attention op{is_causal, scale_for(query, scale)};
  return {result, op.scores(query, key, mask).logsumexp(-1)};
}

// PyTorch's layers mark the scores to leave out. A mask of type 1 is [batch, keys].
Tensor kept_by(const Tensor& mask, std::optional<int64_t> mask_type) {
  if (!mask.defined()) return mask;
  const Tensor kept = mask.logical_not();
  return mask_type == 1 && mask.dim() == 2 ? kept.unsqueeze(1).unsqueeze(1) : kept;
}

// On [batch, length, embed_dim]. The weights are empty unless they are asked for.
TensorPair multi_head(const Tensor& query, const Tensor& key, const Tensor& value,
                      int64_t embed_dim, int64_t heads, const Tensor& qkv_weight,
                      const Tensor& qkv_bias, const Tensor& proj_weight, const Tensor& proj_bias,
                      const Tensor& mask, bool need_weights, bool average,
                      std::optional<int64_t> mask_type) {
  require(heads > 0 && embed_dim % heads == 0, "expected heads that divide a width of {}, got {}",
          embed_dim, heads);
  require_one_dtype(query, {key, value, qkv_weight, qkv_bias, proj_weight, proj_bias});
  const auto projected = [&](const Tensor& x, int64_t which) {
    require(x.dim() == 3, "expected sizes [batch, length, width], got {}", x.sizes());
    const auto part = [&](const Tensor& all) {
      return precise(all.unflatten(0, {3, embed_dim})[which]);
    };
    return linear(precise_floats(x), part(qkv_weight), part(qkv_bias))
        .unflatten(2, {heads, embed_dim / heads})
        .transpose(1, 2);
  };
  const Tensor q = projected(query, 0), k = projected(key, 1), v = projected(value, 2);
  const Tensor kept = kept_by(mask, mask_type);
  const auto [mixed, weights] =
      need_weights ? with_weights(q, k, v, kept, 0, false, {}, {}, false)
                   : TensorPair{scaled_dot_product_attention(q, k, v, kept), q.new_zeros(0)};
  const Tensor result =
      linear(mixed.transpose(1, 2).flatten(2), precise(proj_weight), precise(proj_bias));
  return {result.to(query.dtype()),
          (need_weights && average ? weights.mean(1) : weights).to(query.dtype())};
}

}  // namespace

void declare_attention_variants() {
  declare_composite(
      "_scaled_dot_product_attention_math(Tensor query, Tensor key, Tensor value,"
      " Tensor? attn_mask=None, float dropout_p=0.0, bool is_causal=False,"
      " Tensor? dropout_mask=None, float? scale=None, bool enable_gqa=False) -> (Tensor, Tensor)",
      with_weights);
  declare_composite(
      "_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value,"
      " float dropout_p=0.0, bool is_causal=False, Tensor? attn_mask=None, float? scale=None)"
      " -> (Tensor, Tensor)",
      with_logsumexp);
  declare_composite(
      "_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim,"
      " int num_head, Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias,"
      " Tensor? mask=None, bool need_weights=True, bool average_attn_weights=True,"
      " int? mask_type=None) -> (Tensor, Tensor)",
      multi_head);
}

}  // namespace limpid
