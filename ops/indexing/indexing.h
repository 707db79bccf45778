// What a list of indices selects: for the shape rules, kernels and derivatives of indexing.
#pragma once

#include <limpid/ops/indexing.h>

namespace limpid::ops {

constexpr bool is_mask_dtype(DType dtype) { return dtype == kBool || dtype == kUInt8; }
inline bool is_mask(const Tensor& index) { return index.defined() && is_mask_dtype(index.dtype()); }
inline int64_t dimensions_taken(const Tensor& index) { return is_mask(index) ? index.dim() : 1; }

/// The sizes of `self[indices]`, and where they come from. Refuses indices that do not fit.
struct Selection {
  /// `counts` has the number of true elements of each mask. Without it, each is taken to have one.
  Selection(const Dims& self, Operands indices, const Dims& counts = {});

  /// Refuses values that do not broadcast to `sizes`, or could not for any counts if none is known.
  void require_fits(const Dims& values) const;

  /// The sizes that the indices broadcast to.
  Dims picks;
  /// The dimensions of `self` that are taken whole.
  Dims whole;
  /// How many of those come before `picks`: none, unless the indices are next to each other.
  std::size_t before = 0;
  Dims sizes;
  /// Whether the last of `picks` still depends on a count.
  bool open = false;
};

/// `index.Tensor` and `index_put` on any list of tensors.
Tensor take(const Tensor& self, Operands indices);
Tensor put(Form form, const Tensor& self, Operands indices, const Tensor& values, bool accumulate);
/// `self[indices]` summed down to `size`, with no size on the way that depends on a mask.
Tensor take_sum(const Tensor& self, Operands indices, const Dims& size);

}  // namespace limpid::ops
