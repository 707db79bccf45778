#include "ops/pointwise/pointwise.h"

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

DType at_least_float(DType dtype) { return is_floating(dtype) ? dtype : kFloat32; }

DType not_bool(DType dtype) {
  require(dtype != kBool,
          "expected numbers, got bool; convert with to(), or use a logical operator");
  return dtype;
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
DType with_factor(DType dtype, const Scalar& value) {
  value.require_fits(detail::is_half(dtype) ? kFloat32 : dtype);
  return dtype;
}

Spec gelu_result(Operands in, const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh",
          R"(expected "none" or "tanh" as the approximation, got "{}")", approximate);
  return pointwise_result(in, gives::floating(in));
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

Spec detail::pointwise_result(Operands operands, DType dtype) {
  const Dims& sizes = operands[0].sizes();
  bool plain = operands[0].is_contiguous();
  for (const Tensor& operand : operands.subspan(1))
    plain &= operand.is_contiguous() && operand.sizes() == sizes;
  return plain ? Spec(sizes, dtype) : broadcast_result(operands, dtype);
}

DType gives::promoted(Operands in) { return result_type(in); }
DType gives::number(Operands in) { return not_bool(result_type(in)); }
DType gives::real(Operands in) { return at_least_float(result_type(in)); }
DType gives::truth(Operands) { return kBool; }

DType gives::floating(Operands in) {
  const DType dtype = result_type(in);
  require(is_floating(dtype), "expected floating point, got {}; convert with to()", dtype);
  return dtype;
}

DType gives::chosen(Operands in) {
  require(in[0].dtype() == kBool || in[0].dtype() == kUInt8, "expected a bool condition, got {}",
          in[0].dtype());
  return result_type(in.subspan(1));
}

DType gives::promoted(const Tensor& self, const Scalar& other) { return result_type(self, other); }
DType gives::real(const Tensor& self, const Scalar& other) {
  return at_least_float(result_type(self, other));
}
DType gives::truth(const Tensor&, const Scalar&) { return kBool; }

DType gives::remainder(const Tensor& self, const Scalar& divisor) {
  const DType dtype = not_bool(result_type(self, divisor));
  const bool by_zero =
      visit_dtype(dtype, [&]<class T>(T) { return std::is_integral_v<T> && divisor.to<T>() == 0; });
  require(!by_zero || self.numel() == 0,
          "cannot divide integers by zero: the divisor {} is 0 in {}", divisor, dtype);
  return dtype;
}

DType gives::power(const Tensor& self, const Scalar& exponent) {
  const DType dtype = result_type(self, exponent);
  require(is_floating(dtype) || exponent.to<int64_t>() >= 0,
          "cannot raise integers to the negative power {}; convert them to floating point",
          exponent);
  if (!is_floating(dtype) || detail::is_half(dtype)) exponent.require_fits(dtype);
  return dtype;
}

Spec Add::shape(Operands in) const {
  return pointwise_result(in, with_alpha(result_type(in), alpha));
}

Spec AddScalar::shape(Operands in) const {
  return pointwise_result(in, with_alpha(result_type(in[0], other), alpha));
}

Spec Sub::shape(Operands in) const {
  for (const Tensor& operand : in) not_bool(operand.dtype());
  return Add{alpha}.shape(in);
}

Spec SubScalar::shape(Operands in) const {
  not_bool(in[0].dtype());
  not_bool(other.dtype());
  return AddScalar{other, alpha}.shape(in);
}

Spec DivMode::shape(Operands in) const {
  if (!rounding_mode) return Div{}.shape(in);
  require(rounding_mode == "trunc" || rounding_mode == "floor",
          R"(expected "trunc", "floor" or none as the rounding mode, got "{}")", *rounding_mode);
  return pointwise_result(in, gives::number(in));
}

Spec Clamp::shape(Operands in) const {
  require(min || max, "expected a lower bound, an upper bound or both, got neither");
  const DType dtype =
      not_bool(joined(joined(in[0].dtype(), min.value_or(false)), max.value_or(false)));
  if (min) min->require_fits(dtype);
  if (max) max->require_fits(dtype);
  return pointwise_result(in, dtype);
}

Spec Addcmul::shape(Operands in) const {
  return pointwise_result(in, with_factor(gives::number(in), value));
}

Spec Addcdiv::shape(Operands in) const {
  require(is_floating(in[1].dtype()) || is_floating(in[2].dtype()),
          "expected a floating-point dividend or divisor, got {} and {}; convert one with to()",
          in[1].dtype(), in[2].dtype());
  return pointwise_result(in, with_factor(result_type(in), value));
}

Spec Lerp::shape(Operands in) const {
  require(in[0].dtype() == in[1].dtype(), "expected an end of {}, got {}", in[0].dtype(),
          in[1].dtype());
  return pointwise_result(in, gives::floating(in));
}

Spec MaskedFill::shape(Operands in) const {
  require(in[1].dtype() == kBool, "expected a bool mask, got {}", in[1].dtype());
  value.require_fits(in[0].dtype());
  return {broadcast_sizes(in[0].sizes(), in[1].sizes()),
          in[0].dtype()};  // Contiguous, as PyTorch's.
}

Spec LeakyRelu::shape(Operands in) const { return pointwise_result(in, gives::floating(in)); }
Spec Gelu::shape(Operands in) const { return gelu_result(in, approximate); }
Spec ThresholdBackward::shape(Operands in) const {
  return pointwise_result(in, gives::floating(in));
}
Spec LeakyReluBackward::shape(Operands in) const {
  return pointwise_result(in, gives::floating(in));
}
Spec GeluBackward::shape(Operands in) const { return gelu_result(in, approximate); }

void declare_pointwise() {
  declare<Neg, Abs, Sign, Floor, Ceil, Round, Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin,
          Cos, Tanh, Sigmoid, Erf, Relu, LeakyRelu, Gelu, Silu, IsNan>();
  declare<Add, AddScalar, Sub, SubScalar, Mul, MulScalar, Div, DivScalar, DivMode, Remainder,
          RemainderScalar, Pow, PowScalar>();
  declare<Maximum, Minimum, Clamp, Addcmul, Addcdiv, Lerp, Where, MaskedFill>();
  declare<Eq, EqScalar, Ne, NeScalar, Lt, LtScalar, Le, LeScalar, Gt, GtScalar, Ge, GeScalar,
          LogicalAnd, LogicalOr, LogicalNot>();
  declare<TanhBackward, SigmoidBackward, SiluBackward, ThresholdBackward, LeakyReluBackward,
          GeluBackward>();
}

}  // namespace limpid
