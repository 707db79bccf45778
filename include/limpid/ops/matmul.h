// Matrix products. `dot`, `mv`, `mm` and `bmm` are `matmul` with stricter checks.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// Dimensions before the last two broadcast. A vector on the left is a row and on the right a
/// column, and the dimension that it gains is left out of the result.
struct Matmul {
  static constexpr auto schema = "matmul(Tensor self, Tensor other) -> Tensor | out";
  static constexpr Traits traits = kExpensive;
  Spec shape(Operands in) const;
};

/// beta * self + alpha * mat1 * mat2. A term whose factor is zero is left out, NaNs and all.
struct Addmm {
  static constexpr auto schema =
      "addmm(Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1) -> Tensor"
      " | inplace out";
  static constexpr Traits traits = kExpensive;
  Scalar beta, alpha;
  Spec shape(Operands in) const;
};

/// input * weight.t() + bias. The weight is [out, in], or without a bias may be [in].
struct Linear {
  static constexpr auto schema = "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor";
  static constexpr Traits traits = kExpensive;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
