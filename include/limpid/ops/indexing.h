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

}  // namespace limpid::ops
