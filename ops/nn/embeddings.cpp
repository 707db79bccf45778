// Bags of embeddings, and the other kin of `embedding`.
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/composite.h"
#include "ops/precision.h"
#include "ops/value_checks.h"

namespace limpid {

using namespace ops;

namespace {

using Bags = std::tuple<Tensor, Tensor, Tensor, Tensor>;
enum BagMode : std::uint8_t { kSum, kMean, kMax };

Tensor as_list(const char* name, const Tensor& indexes) {
  require(indexes.dtype() == kInt64 || indexes.dtype() == kInt32,
          "expected int64 or int32 {}, got {}", name, indexes.dtype());
  return indexes.flatten().to(kInt64);
}

// How often the list has each number below `limit`.
Tensor tally(const Tensor& list, int64_t limit) {
  return list.new_zeros(limit).index_add_(0, list, ones_like(list));
}

// How often each index comes in the list, as a column.
Tensor frequencies(const Tensor& list, int64_t limit) {
  return tally(list, limit).index_select(0, list).unsqueeze(1);
}

// The bag of each of `count` indexes.
Tensor bag_of_each(const Tensor& offsets, int64_t count) {
  const Tensor previous = constant_pad_nd(offsets, {1, 0}).slice(0, 0, offsets.size(0));
  const Tensor limit =
      constant_pad_nd(offsets.new_zeros(1), {0, offsets.size(0)}, count).slice(0, 0, -1);
  const Tensor starts = assert_all(offsets, (offsets >= previous) & (offsets <= limit),
                                   text("expected offsets that rise from 0 to at most {}", count));
  return tally(starts, count + 1).narrow(0, 0, count).cumsum(0) - 1;
}

// For each bag and column, the first row with the maximum; for an empty bag, the number of rows.
// The rows are written in rising order, and the last write wins.
Tensor positions_of_maxima(const Tensor& rows, const Tensor& bag, int64_t bags) {
  const Tensor order = rows.argsort(/*stable=*/true, 0, /*descending=*/true).flip(0);
  return order.new_full({bags, rows.size(1)}, rows.size(0)).scatter_(0, index(bag, {order}), order);
}

Bags bags_unless_negative(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                          bool scale_grad_by_freq, int64_t mode, bool sparse,
                          const Tensor& per_sample_weights, bool include_last_offset,
                          int64_t padding_idx) {
  return embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, sparse,
                       per_sample_weights, include_last_offset,
                       padding_idx < 0 ? std::nullopt : std::optional(padding_idx));
}

Bags bags_without_padding(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                          bool scale_grad_by_freq, int64_t mode, bool sparse,
                          const Tensor& per_sample_weights, bool include_last_offset) {
  return embedding_bag(weight, indices, offsets, scale_grad_by_freq, mode, sparse,
                       per_sample_weights, include_last_offset);
}

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx,
                 bool scale_grad_by_freq, bool /*sparse*/) {
  Tensor rows = embedding(weight, indices, padding_idx);
  if (!scale_grad_by_freq || !rows.requires_grad()) return rows;
  const Tensor counts = frequencies(as_list("indices", indices), weight.size(0));
  // Zeros that have a gradient. An infinity would make them NaN, so it is left out.
  const Tensor nothing = where(rows.isfinite(), rows - rows.detach(), 0);
  return rows.detach() + nothing / counts.view(indices.sizes()).unsqueeze(-1);
}

// The padding, and whatever follows the last offset, goes to a further bag that is left out.
Bags embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                   bool scale_grad_by_freq, int64_t mode, bool /*sparse*/,
                   const Tensor& per_sample_weights, bool include_last_offset,
                   std::optional<int64_t> padding_idx) {
  return with_op_name("embedding_bag", [&] {
    require(mode >= kSum && mode <= kMax, "expected a mode of 0 (sum), 1 (mean) or 2 (max), got {}",
            mode);
    require(offsets.dim() == 1 && offsets.size(0) >= (include_last_offset ? 1 : 0),
            "expected a list of offsets, got sizes {}", offsets.sizes());
    const Tensor list = as_list("indices", indices);
    const int64_t count = list.size(0), bags = offsets.size(0) - (include_last_offset ? 1 : 0);
    Tensor rows = precise_floats(embedding(weight, list, -1, scale_grad_by_freq));
    if (per_sample_weights.defined()) {
      require(mode == kSum, "expected mode 0 (sum) with per_sample_weights, got {}", mode);
      require(per_sample_weights.numel() == count, "expected {} per_sample_weights, got sizes {}",
              count, per_sample_weights.sizes());
      require_one_dtype(weight, {per_sample_weights});
      rows = rows * per_sample_weights.reshape({count, 1});
    }
    const Tensor bag = bag_of_each(as_list("offsets", offsets), count);
    Tensor place = bags == 0 ? zeros_like(bag) : bag;
    if (padding_idx) {
      require(*padding_idx >= -weight.size(0) && *padding_idx < weight.size(0),
              "expected a padding_idx among {} rows, got {}", weight.size(0), *padding_idx);
      place = place.masked_fill(list == (*padding_idx + weight.size(0)) % weight.size(0), bags);
    }
    const Tensor sizes = tally(place, bags + 1).narrow(0, 0, bags);
    Tensor result, winners = zeros_like(sizes);
    if (mode == kMax) {
      const Tensor best = positions_of_maxima(rows, place, bags + 1);
      result = constant_pad_nd(rows, {0, 0, 0, 1}).gather(0, best);
      winners = index(constant_pad_nd(list, {0, 1}), {best.narrow(0, 0, bags)});
    } else {
      result = rows.new_zeros({bags + 1, rows.size(1)}).index_add_(0, place, rows);
    }
    result = result.narrow(0, 0, bags);
    if (mode == kMean) result = result / sizes.clamp_min(1).unsqueeze(1);
    const DType dtype = promote_types(indices.dtype(), offsets.dtype());
    return Bags{result.to(weight.dtype()), bag.to(dtype), sizes.to(dtype), winners.to(dtype)};
  });
}

const Tensor& embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm,
                                double norm_type) {
  return with_op_name("embedding_renorm_", [&]() -> const Tensor& {
    const NoGradGuard no_grad;
    const Tensor list = as_list("indices", indices), rows = embedding(self, list);
    return self.index_copy_(0, list, renorm(rows, norm_type, 0, max_norm));
  });
}

Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                int64_t num_weights, int64_t padding_idx, bool scale_grad_by_freq) {
  return with_op_name("embedding_dense_backward", [&] {
    const Tensor list = as_list("indices", indices);
    Tensor rows = precise_floats(grad_output).reshape({list.size(0), grad_output.size(-1)});
    if (scale_grad_by_freq) rows = rows / frequencies(list, num_weights);
    rows = rows.masked_fill(list.unsqueeze(1) == padding_idx, 0);
    return rows.new_zeros({num_weights, rows.size(1)})
        .index_add_(0, list, rows)
        .to(grad_output.dtype());
  });
}

void declare_embeddings() {
  const char* schema =
      "{}(Tensor weight, Tensor indices, Tensor offsets, bool scale_grad_by_freq=False, int mode=0,"
      " bool sparse=False, Tensor? per_sample_weights=None, bool include_last_offset=False{})"
      " -> (Tensor, Tensor, Tensor, Tensor)";
  declare_composite(text(schema, "embedding_bag", ""), bags_without_padding);
  declare_composite(text(schema, "embedding_bag.padding_idx", ", int? padding_idx=None"),
                    embedding_bag);
  for (const char* name : {"_embedding_bag", "_embedding_bag_forward_only"}) {
    declare_composite(text(schema, name, ", int padding_idx=-1"), bags_unless_negative);
  }
  declare_composite(
      "embedding_renorm_(Tensor! self, Tensor indices, float max_norm, float norm_type) -> Tensor",
      embedding_renorm_);
  declare_composite(
      "embedding_dense_backward(Tensor grad_output, Tensor indices, int num_weights, int "
      "padding_idx, bool scale_grad_by_freq) -> Tensor",
      embedding_dense_backward);
}

}  // namespace limpid
