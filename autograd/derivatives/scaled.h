// Multiplies a gradient by a factor such as `alpha`, and skips the usual factor of 1.
#pragma once

#include <limpid/ops/functions.h>

namespace limpid::autograd {

inline Tensor scaled(const Tensor& tensor, const Scalar& factor) {
  return factor.toDouble() == 1 ? tensor : tensor * factor.toDouble();
}

}  // namespace limpid::autograd
