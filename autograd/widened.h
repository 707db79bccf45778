// Long sums are taken in float32: in bfloat16, 256 + 1 is 256.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::autograd {

/// A float16 or bfloat16 tensor as float32, and any other as it is.
inline Tensor widened(const Tensor& tensor) {
  return detail::is_half(tensor.dtype()) ? tensor.to(kFloat32) : tensor;
}

}  // namespace limpid::autograd
