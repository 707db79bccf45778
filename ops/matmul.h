// What the shape rules, kernels and derivatives of matrix products share.
#pragma once

#include <limpid/ops/matmul.h>

namespace limpid::ops {

/// The sizes before the last two.
inline Dims batch_sizes(const Tensor& matrices) {
  return matrices.sizes().slice(0, matrices.dim() > 2 ? matrices.dim() - 2 : 0);
}

/// The tensor as a matrix whose rows are its last dimension.
Tensor as_rows(const Tensor& tensor);

}  // namespace limpid::ops
