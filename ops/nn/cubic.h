// The filter that upsampling and grid sampling share. X is a tensor, or a vector in a kernel.
#pragma once

namespace limpid::ops {

/// The slope of Keys's cubic convolution at a distance of 1, unless a filter says otherwise.
inline constexpr double kCubicSlope = -0.75;

/// The weight of an element at a distance that is not negative.
template <class X>
X cubic_weight(const X& distance, double a = kCubicSlope) {
  const X d = clamp_max(distance, 2), rest = d - 2;
  const X near = (d * (a + 2) - (a + 3)) * d * d + 1, far = (d - 1) * rest * rest * a;
  return where(d <= 1, near, far);
}

}  // namespace limpid::ops
