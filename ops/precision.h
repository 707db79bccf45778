// A composite or a derivative of several steps takes them in at least float32, and rounds once at
// the end: in bfloat16, 256 + 1 is 256.
#pragma once

#include <limpid/core/tensor.h>
#include "core/check.h"

namespace limpid::ops {

inline void require_floating(const Tensor& tensor) {
  require(tensor.is_floating_point(), "expected floating point, got {}; convert with to",
          tensor.dtype());
}

/// A float16 or bfloat16 tensor as float32. Any other, or an absent one, is left as it is.
inline Tensor precise(const Tensor& tensor) {
  return tensor.defined() && detail::is_half(tensor.dtype()) ? tensor.to(kFloat32) : tensor;
}

/// The same for an operand that has to be floating point.
inline Tensor precise_floats(const Tensor& tensor) {
  require_floating(tensor);
  return precise(tensor);
}

/// The dtype of a sum or a product. Integers and bools give int64, unless another is `wanted`.
inline DType accumulated_dtype(const Tensor& self, std::optional<DType> wanted) {
  return wanted.value_or(self.is_floating_point() ? self.dtype() : kInt64);
}

/// Throws unless those of `others` that are present have the dtype of `first`.
inline void require_one_dtype(const Tensor& first, std::span<const Tensor> others) {
  for (const Tensor& other : others) {
    if (!other.defined()) continue;
    require(other.dtype() == first.dtype(),
            "expected operands of one dtype, got {} and {}; convert one with to", first.dtype(),
            other.dtype());
  }
}

inline void require_one_dtype(const Tensor& first, std::initializer_list<Tensor> others) {
  require_one_dtype(first, std::span(others.begin(), others.size()));
}

}  // namespace limpid::ops
