// Indexing with a list of tensors, as NumPy's advanced indexing does.
//
// An index holds integers, which may count from the end, or is a mask over as many dimensions as it
// has, or is undefined and takes its dimension whole. The indices broadcast together, a mask
// counting as the list of its true elements. A mask reaches only those operators whose result's
// sizes do not depend on it, so that a masked write and its gradients can be captured.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// What the composite `index.Tensor` comes to, once `nonzero` has replaced its masks.
struct Index {
  static constexpr auto schema = "index(Tensor self, Tensor?[] indices) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  Spec shape(Operands in) const;
};

struct IndexPut {
  static constexpr auto schema =
      "index_put(Tensor self, Tensor?[] indices, Tensor values, bool accumulate=False) -> Tensor | "
      "inplace";
  static constexpr Traits traits = kUpdate | kChecksValues;
  bool accumulate;
  Spec shape(Operands in) const;
};

/// `self[indices]`, summed down to a `size` that broadcasts to it: the gradient of the values of a
/// masked `index_put`.
struct IndexSum {
  static constexpr auto schema = "index_sum(Tensor self, Tensor?[] indices, int[] size) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  Dims size;
  Spec shape(Operands in) const;
};

struct Nonzero {
  static constexpr auto schema = "nonzero(Tensor self) -> Tensor";
  static constexpr Traits traits = kDataDependent;
  Spec shape(Operands in) const { return {Dims{0, in[0].dim()}, kInt64}; }
};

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
