#include "ops/nn/attention.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/matmul.h"

#include <cmath>
#include <limits>

namespace limpid {

using namespace ops;

namespace {

constexpr double kNothing = -std::numeric_limits<double>::infinity();

int64_t heads(const Tensor& tensor) { return tensor.dim() > 2 ? tensor.size(-3) : 1; }

void require_matrices(const Tensor& query, const Tensor& key, const Tensor& value) {
  require(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2,
          "expected a query, a key and a value of at least 2 dimensions, got sizes {}, {} and {}",
          query.sizes(), key.sizes(), value.sizes());
}

void require_shared_evenly(const Tensor& shared, const Tensor& query) {
  require(heads(shared) == heads(query) || (heads(shared) > 0 && heads(query) % heads(shared) == 0),
          "expected key and value heads that divide the query's {}, got sizes {}", heads(query),
          shared.sizes());
}

Tensor with_batch(const Tensor& matrices, Dims batch) {
  batch.push_back(matrices.size(-2));
  batch.push_back(matrices.size(-1));
  return batch == matrices.sizes() ? matrices : matrices.expand(batch);
}

// Gives the three one batch shape, but for heads that the key and the value share alike.
void broadcast_batches(Tensor& query, Tensor& key, Tensor& value, bool enable_gqa) {
  require_matrices(query, key, value);
  if (enable_gqa) {
    require(query.dim() > 2 && key.dim() > 2 && value.dim() > 2,
            "expected a dimension of heads for enable_gqa, got sizes {}, {} and {}", query.sizes(),
            key.sizes(), value.sizes());
    for (const Tensor* shared : {&key, &value}) require_shared_evenly(*shared, query);
    if (heads(key) != heads(value)) {
      key = repeat_heads(key, query);
      value = repeat_heads(value, query);
    }
  }
  Dims shared = broadcast_sizes(batch_sizes(key), batch_sizes(value));
  const int64_t shared_heads = shared.empty() ? 1 : shared.back();
  if (enable_gqa) shared.back() = 1;
  require(enable_gqa || shared_heads == heads(query) || shared_heads == 1 || heads(query) == 1,
          "expected as many key heads as query heads, got sizes {} and {}; pass enable_gqa to "
          "share them",
          key.sizes(), query.sizes());
  Dims batch = broadcast_sizes(batch_sizes(query), shared);
  query = with_batch(query, batch);
  if (!batch.empty()) batch.back() = shared_heads;
  key = with_batch(key, batch);
  value = with_batch(value, batch);
}

}  // namespace

Spec Attention::shape(Operands in) const {
  const Tensor &query = in[0], &key = in[1], &value = in[2], &mask = in[3];
  const DType dtype = query.dtype();
  require(is_floating(dtype) && key.dtype() == dtype && value.dtype() == dtype,
          "expected a query, a key and a value of one floating-point dtype, got {}, {} and {}",
          dtype, key.dtype(), value.dtype());
  require_matrices(query, key, value);
  require(query.size(-1) == key.size(-1),
          "expected a query and a key of one width, got sizes {} and {}", query.sizes(),
          key.sizes());
  require(key.size(-2) == value.size(-2), "expected a value for each key, got sizes {} and {}",
          value.sizes(), key.sizes());
  Dims batch = batch_sizes(query);
  if (!batch.empty()) batch.back() = heads(key);
  require(batch_sizes(key) == batch && batch_sizes(value) == batch,
          "expected batches of one shape, got sizes {}, {} and {}", query.sizes(), key.sizes(),
          value.sizes());
  require_shared_evenly(key, query);
  Dims sizes = query.sizes();
  if (mask.defined()) {
    require(!is_causal, "expected a mask or is_causal, got both; put the triangle into the mask");
    require(mask.dtype() == kBool || mask.dtype() == kFloat32 || mask.dtype() == dtype,
            "expected a mask of bool, float32 or the query's {}, got {}", dtype, mask.dtype());
    sizes.back() = key.size(-2);
    require(broadcasts_to(mask.sizes(), sizes),
            "cannot broadcast a mask of sizes {} to scores of sizes {}", mask.sizes(), sizes);
  }
  sizes.back() = value.size(-1);
  return {sizes, dtype};
}

Specs AttentionBackward::shape(Operands in) const {
  const Spec result = Attention{is_causal, scale}.shape(in);
  require(in[4].sizes() == result.sizes && in[4].dtype() == result.dtype,
          "expected a gradient of {}, got {}", result, in[4].spec());
  return {
      {in[0].sizes(), result.dtype}, {in[1].sizes(), result.dtype}, {in[2].sizes(), result.dtype}};
}

Tensor Attention::scores(const Tensor& query, const Tensor& key, const Tensor& mask) const {
  const DType dtype = promote_types(query.dtype(), kFloat32);
  Tensor all =
      matmul(query.to(dtype) * scale, repeat_heads(key.to(dtype), query).transpose(-2, -1));
  if (is_causal) {
    const Tensor later = ones({all.size(-2), all.size(-1)}, query.options().dtype(kBool)).triu(1);
    all = all.masked_fill(later, kNothing);
  }
  if (!mask.defined()) return all;
  return mask.dtype() == kBool ? all.masked_fill(mask.logical_not(), kNothing) : all + mask;
}

Tensor Attention::weights(const Tensor& query, const Tensor& key, const Tensor& mask) const {
  const Tensor all = scores(query, key, mask);
  if (!mask.defined()) return all.softmax(-1);
  // A row that is masked entirely is kept from softmax, where its gradient too would become NaN.
  const Tensor blind = all.eq(kNothing).all(-1, true);
  return all.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0);
}

Tensor ops::repeat_heads(const Tensor& shared, const Tensor& query) {
  if (heads(shared) == heads(query)) return shared;
  Dims repeated = shared.sizes(), merged = shared.sizes();
  repeated.insert_at(shared.dim() - 2, heads(query) / heads(shared));
  merged[shared.dim() - 3] = heads(query);
  return shared.unsqueeze(-3).expand(repeated).reshape(merged);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask, double dropout_p, bool is_causal,
                                    std::optional<double> scale, bool enable_gqa) {
  return with_op_name("scaled_dot_product_attention", [&] {
    require(dropout_p >= 0 && dropout_p <= 1, "expected dropout_p from 0 to 1, got {}", dropout_p);
    Tensor q = query, k = key, v = value;
    broadcast_batches(q, k, v, enable_gqa);
    const auto width = static_cast<double>(q.size(-1) > 0 ? q.size(-1) : 1);
    const Attention op{is_causal, scale.value_or(1 / std::sqrt(width))};
    if (dropout_p == 0) return call(op, q, k, v, attn_mask);
    op.shape(detail::Borrowed(q, k, v, attn_mask));
    const Tensor kept = dropout(op.weights(q, k, attn_mask), dropout_p, true);
    return matmul(kept, repeat_heads(v.to(kept.dtype()), q)).to(q.dtype());
  });
}

void declare_attention() {
  declare<Attention, AttentionBackward>();
  declare_composite(
      "scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None,"
      " float dropout_p=0.0, bool is_causal=False, float? scale=None, bool enable_gqa=False)"
      " -> Tensor",
      scaled_dot_product_attention);
}

}  // namespace limpid
