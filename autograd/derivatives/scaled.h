// A gradient times a call's `alpha` or the like, which is mostly 1 and then costs nothing.
#pragma once

#include <limpid/ops/functions.h>

namespace limpid::autograd {

inline Tensor scaled(const Tensor& tensor, const Scalar& factor) {
  return factor.toDouble() == 1 ? tensor : tensor * factor.toDouble();
}

}  // namespace limpid::autograd
