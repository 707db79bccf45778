// The operators behind `prod`, `cumprod`, `cummax` and `cummin`. `cumsum` is among the reductions.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// Of floats, which are multiplied in float64.
struct FloatProduct {
  static constexpr auto schema = "float_product(Tensor self, int dim, bool keepdim) -> Tensor";
  int64_t dim;
  bool keepdim;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// Floats are multiplied in float64, and integers wrap.
struct RunningProduct {
  static constexpr auto schema = "running_product(Tensor self, int dim) -> Tensor";
  int64_t dim;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// The index of the extreme so far. Of equal ones, and of NaNs, the last counts.
struct RunningArgExtreme {
  static constexpr auto schema =
      "running_arg_extreme(Tensor self, int dim, bool largest) -> Tensor";
  int64_t dim;
  bool largest;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
