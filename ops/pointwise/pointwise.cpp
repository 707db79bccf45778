// The shape rules of the pointwise operators.
#include <limpid/ops/pointwise.h>

#include "core/check.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"

namespace limpid {

using namespace ops;
using detail::pointwise_result;

namespace {

// A scalar stands for the usual dtype of its category.
DType joined(DType dtype, const Scalar& scalar) {
  if (detail::category(scalar.dtype()) <= detail::category(dtype)) return dtype;
  return scalar.is_floating() ? kFloat32 : kInt64;
}

void require_number(DType dtype) {
  require(dtype != kBool,
          "expected numbers, got bool; convert with to(), or use a logical operator");
}

DType result_dtype(DType promoted, FormulaTraits traits) {
  if ((traits & (kCompares | kLogical)) != 0) return kBool;
  if (is_floating(promoted)) return promoted;
  if ((traits & kNoBool) != 0) require_number(promoted);
  require((traits & kFloatOnly) == 0, "expected floating point, got {}; convert with to()",
          promoted);
  return (traits & kToFloat) != 0 ? kFloat32 : promoted;
}

// For an operator whose attributes take no part in promotion.
template <class Op>
Spec promoted_result(Operands in) {
  return pointwise_result(in, result_type(in), Op::formula_traits);
}

DType with_alpha(DType dtype, const Scalar& alpha) {
  if (alpha.dtype() == kInt64 && alpha.to<int64_t>() == 1) return dtype;
  require(is_floating(dtype) || !alpha.is_floating(),
          "expected an integer alpha for a result of {}, got {}", dtype, alpha);
  require(dtype == kBool || alpha.dtype() != kBool,
          "expected a number as alpha for a result of {}, got {}", dtype, alpha);
  alpha.require_fits(dtype);
  return dtype;
}

// The factor of addcmul and addcdiv is applied in float32 or wider.
Spec with_factor(Spec result, const Scalar& value) {
  value.require_fits(detail::is_half(result.dtype) ? kFloat32 : result.dtype);
  return result;
}

void check_approximation(const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh",
          R"(expected "none" or "tanh" as the approximation, got "{}")", approximate);
}

[[gnu::noinline]] DType mixed_result_type(Operands operands) {
  DType with_dims = kBool, without = kBool;
  for (const Tensor& operand : operands) {
    DType& group = operand.dim() > 0 ? with_dims : without;
    group = promote_types(group, operand.dtype());
  }
  return detail::category(without) > detail::category(with_dims) ? without : with_dims;
}

[[gnu::noinline]] Spec broadcast_result(Operands operands, DType dtype) {
  Dims sizes = operands[0].sizes();
  for (const Tensor& operand : operands.subspan(1)) sizes = broadcast_sizes(sizes, operand.sizes());
  return detail::dense_like(operands, sizes, dtype);
}

}  // namespace

DType result_type(Operands operands) {
  const DType first = operands[0].dtype();
  for (const Tensor& operand : operands.subspan(1)) {
    if (operand.dtype() != first) return mixed_result_type(operands);
  }
  return first;
}

DType result_type(const Tensor& tensor, const Scalar& scalar) {
  return joined(tensor.dtype(), scalar);
}

Spec detail::pointwise_result(Operands operands, DType promoted, FormulaTraits traits) {
  const DType dtype = result_dtype(promoted, traits);
  const Dims& sizes = operands[0].sizes();
  bool plain = operands[0].is_contiguous();
  for (const Tensor& operand : operands.subspan(1))
    plain &= operand.is_contiguous() && operand.sizes() == sizes;
  return plain ? Spec(sizes, dtype) : broadcast_result(operands, dtype);
}

Spec Add::shape(Operands in) const {
  return pointwise_result(in, with_alpha(result_type(in), alpha), formula_traits);
}

Spec AddScalar::shape(Operands in) const {
  return pointwise_result(in, with_alpha(result_type(in[0], other), alpha), formula_traits);
}

Spec Sub::shape(Operands in) const {
  for (const Tensor& operand : in) require_number(operand.dtype());
  return Add{alpha}.shape(in);
}

Spec SubScalar::shape(Operands in) const {
  require_number(in[0].dtype());
  require_number(other.dtype());
  return AddScalar{other, alpha}.shape(in);
}

Spec Addcmul::shape(Operands in) const { return with_factor(promoted_result<Addcmul>(in), value); }

Spec Addcdiv::shape(Operands in) const {
  require(is_floating(in[1].dtype()) || is_floating(in[2].dtype()),
          "expected a floating-point dividend or divisor, got {} and {}; convert one with to()",
          in[1].dtype(), in[2].dtype());
  return with_factor(promoted_result<Addcdiv>(in), value);
}

Spec Lerp::shape(Operands in) const {
  require(in[0].dtype() == in[1].dtype(), "expected an end of {}, got {}", in[0].dtype(),
          in[1].dtype());
  return promoted_result<Lerp>(in);
}

Spec DivMode::shape(Operands in) const {
  if (!rounding_mode) return promoted_result<Div>(in);
  require(rounding_mode == "trunc" || rounding_mode == "floor",
          R"(expected "trunc", "floor" or none as the rounding mode, got "{}")", *rounding_mode);
  return promoted_result<DivFloor>(in);
}

Spec RemainderScalar::shape(Operands in) const {
  Spec result = pointwise_result(in, result_type(in[0], other), formula_traits);
  const bool by_zero = visit_dtype(
      result.dtype, [&]<class T>(T) { return std::is_integral_v<T> && other.to<T>() == 0; });
  require(!by_zero || in[0].numel() == 0,
          "cannot divide integers by zero: the divisor {} is 0 in {}", other, result.dtype);
  return result;
}

Spec PowScalar::shape(Operands in) const {
  const DType dtype = result_type(in[0], exponent);
  require(is_floating(dtype) || exponent.to<int64_t>() >= 0,
          "cannot raise integers to the negative power {}; convert them to floating point",
          exponent);
  if (!is_floating(dtype) || detail::is_half(dtype)) exponent.require_fits(dtype);
  return pointwise_result(in, dtype, formula_traits);
}

Spec Clamp::shape(Operands in) const {
  require(min || max, "expected a lower bound, an upper bound or both, got neither");
  const DType dtype = joined(joined(in[0].dtype(), min.value_or(false)), max.value_or(false));
  if (min) min->require_fits(dtype);
  if (max) max->require_fits(dtype);
  return pointwise_result(in, dtype, formula_traits);
}

Spec Where::shape(Operands in) const {
  require(in[0].dtype() == kBool || in[0].dtype() == kUInt8, "expected a bool condition, got {}",
          in[0].dtype());
  return pointwise_result(in, result_type(in.subspan(1)), formula_traits);
}

Spec MaskedFill::shape(Operands in) const {
  require(in[1].dtype() == kBool, "expected a bool mask, got {}", in[1].dtype());
  value.require_fits(in[0].dtype());
  // Contiguous whatever the operands' layout, as in PyTorch.
  return {broadcast_sizes(in[0].sizes(), in[1].sizes()), in[0].dtype()};
}

Spec LeakyRelu::shape(Operands in) const { return promoted_result<LeakyRelu>(in); }
Spec LeakyReluBackward::shape(Operands in) const { return promoted_result<LeakyReluBackward>(in); }
Spec ThresholdBackward::shape(Operands in) const { return promoted_result<ThresholdBackward>(in); }

Spec Gelu::shape(Operands in) const {
  check_approximation(approximate);
  return promoted_result<Gelu>(in);
}

Spec GeluBackward::shape(Operands in) const {
  check_approximation(approximate);
  return promoted_result<GeluBackward>(in);
}

void declare_pointwise() {
  []<class... Ops>(TypeList<Ops...>) { declare<Ops...>(); }(PointwiseOperators());
}

}  // namespace limpid
