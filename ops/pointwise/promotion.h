// How the composites of pointwise operators come by the dtypes that they compute in and give.
#pragma once

#include <limpid/dispatch/call.h>
#include <limpid/ops/formula.h>
#include <limpid/ops/functions/creation.h>
#include "core/check.h"

namespace limpid::ops {

DType common_type(const std::same_as<Tensor> auto&... operands) {
  return result_type(detail::Borrowed(operands...));
}

/// The scalar as an operand that meets `tensor` in the same dtype.
inline Tensor beside(const Tensor& tensor, const Scalar& scalar) {
  return scalar_tensor(scalar, tensor.options().dtype(result_type(tensor, scalar)));
}

/// `formula(operands...)`, computed in float32 or wider and rounded once. Integers give float32.
Tensor as_floats(const auto& formula, const auto&... operands) {
  const DType common = common_type(operands...), result = is_floating(common) ? common : kFloat32;
  // Braces fix the order of the conversions, so that every compiler records the same graph.
  return std::apply(formula, std::array{operands.to(promote_types(result, kFloat32))...})
      .to(result);
}

/// The same, but integers are refused.
Tensor floats_only(const auto& formula, const auto&... operands) {
  const DType common = common_type(operands...);
  require(is_floating(common), "expected floating point, got {}; convert with to()", common);
  return as_floats(formula, operands...);
}

}  // namespace limpid::ops
