// The filter that upsampling and grid sampling share.
#pragma once

#include <limpid/ops/functions.h>

namespace limpid::ops {

/// The weight, in Keys's cubic convolution, of an element at a distance that is not negative. `a`
/// is the filter's slope at a distance of 1.
inline Tensor cubic_weight(const Tensor& distance, double a = -0.75) {
  const Tensor d = distance.clamp_max(2);
  return where(d <= 1, (d * (a + 2) - (a + 3)) * d.square() + 1, (d - 1) * (d - 2).square() * a);
}

}  // namespace limpid::ops
