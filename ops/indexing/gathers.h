// What the shape rules and the kernels of gathers and scatters share.
#pragma once

#include <limpid/ops/gathers.h>
#include "core/check.h"

namespace limpid::ops {

/// Sizes or strides, with a 0-dim tensor seen as a list of one.
inline Dims at_least_1d(const Dims& dims) { return dims.empty() ? Dims{1} : dims; }

inline void require_int64(const Tensor& index) {
  require(index.dtype() == kInt64, "expected an index of int64, got {}", index.dtype());
}

}  // namespace limpid::ops
