// The pointwise operators. Their operands broadcast, and their results are dense in the operands'
// order of dimensions, so all that sets one apart is the rule for its result's dtype.
#pragma once

#include <limpid/dispatch/operator.h>

#include <algorithm>
#include <string>

namespace limpid {

/// The dtype in which tensors meet. One with no dimensions, like a scalar, counts only if it is of
/// a higher category: float16[3] and float64[] meet in float16, int64[3] and 0.5 in float32.
DType result_type(Operands operands);
DType result_type(const Tensor& tensor, const Scalar& scalar);

namespace detail {

/// Dense, with the sizes that the operands broadcast to.
Spec pointwise_result(Operands operands, DType dtype);

/// A string literal as a template argument.
template <std::size_t N>
struct Literal {
  constexpr Literal(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  char text[N];
};

}  // namespace detail

namespace ops {

/// Each gives a result's dtype, or refuses the operands.
namespace gives {
DType promoted(Operands in);  ///< Their `result_type`,
DType number(Operands in);    ///< which here may not be bool,
DType floating(Operands in);  ///< and here must be floating point,
DType real(Operands in);      ///< and here becomes float32 unless it is.
DType truth(Operands in);     ///< Bool.
DType chosen(Operands in);    ///< That of all but the first, which is a condition.

DType promoted(const Tensor& self, const Scalar& other);
DType real(const Tensor& self, const Scalar& other);
DType truth(const Tensor& self, const Scalar& other);
DType remainder(const Tensor& self, const Scalar& divisor);
DType power(const Tensor& self, const Scalar& exponent);
}  // namespace gives

/// In place of kCasts, for an operator whose `out=` must have the result's own dtype.
inline constexpr Traits kExact = 0;

/// An operator on tensors alone.
template <detail::Literal kSchema, DType (*kRule)(Operands), Traits kMore = kCasts>
struct OnTensors {
  static constexpr const char* schema = kSchema.text;
  static constexpr Traits traits = kPointwise | kMore;
  Spec shape(Operands in) const { return detail::pointwise_result(in, kRule(in)); }
};

/// An operator on a tensor and a scalar.
template <detail::Literal kSchema, DType (*kRule)(const Tensor&, const Scalar&),
          Traits kMore = kCasts>
struct OnScalar {
  static constexpr const char* schema = kSchema.text;
  static constexpr Traits traits = kPointwise | kMore;
  Scalar other;
  Spec shape(Operands in) const { return detail::pointwise_result(in, kRule(in[0], other)); }
};

// clang-format off
using Neg = OnTensors<"neg(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Abs = OnTensors<"abs(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Sign = OnTensors<"sign(Tensor self) -> Tensor | inplace out", gives::promoted, kExact>;
using Floor = OnTensors<"floor(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Ceil = OnTensors<"ceil(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Round = OnTensors<"round(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Relu = OnTensors<"relu(Tensor self) -> Tensor | inplace out", gives::number, kExact>;
using Reciprocal = OnTensors<"reciprocal(Tensor self) -> Tensor | inplace out", gives::real>;
using Sqrt = OnTensors<"sqrt(Tensor self) -> Tensor | inplace out", gives::real>;
using Rsqrt = OnTensors<"rsqrt(Tensor self) -> Tensor | inplace out", gives::real>;
using Exp = OnTensors<"exp(Tensor self) -> Tensor | inplace out", gives::real>;
using Expm1 = OnTensors<"expm1(Tensor self) -> Tensor | inplace out", gives::real>;
using Log = OnTensors<"log(Tensor self) -> Tensor | inplace out", gives::real>;
using Log1p = OnTensors<"log1p(Tensor self) -> Tensor | inplace out", gives::real>;
using Sin = OnTensors<"sin(Tensor self) -> Tensor | inplace out", gives::real>;
using Cos = OnTensors<"cos(Tensor self) -> Tensor | inplace out", gives::real>;
using Tanh = OnTensors<"tanh(Tensor self) -> Tensor | inplace out", gives::real>;
using Sigmoid = OnTensors<"sigmoid(Tensor self) -> Tensor | inplace out", gives::real>;
using Erf = OnTensors<"erf(Tensor self) -> Tensor | inplace out", gives::real>;
using Silu = OnTensors<"silu(Tensor self) -> Tensor | inplace out", gives::floating, kExact>;
using LogicalNot = OnTensors<"logical_not(Tensor self) -> Tensor | inplace out", gives::truth>;
using IsNan = OnTensors<"isnan(Tensor self) -> Tensor", gives::truth>;

using Mul = OnTensors<"mul.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::promoted>;
using Div = OnTensors<"div.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::real>;
using Remainder = OnTensors<"remainder.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::number, kCasts | kChecksValues>;
using Pow = OnTensors<"pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor | inplace out", gives::number>;
using Maximum = OnTensors<"maximum(Tensor self, Tensor other) -> Tensor | out", gives::promoted>;
using Minimum = OnTensors<"minimum(Tensor self, Tensor other) -> Tensor | out", gives::promoted>;
using Eq = OnTensors<"eq.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Ne = OnTensors<"ne.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Lt = OnTensors<"lt.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Le = OnTensors<"le.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Gt = OnTensors<"gt.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Ge = OnTensors<"ge.Tensor(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using LogicalAnd = OnTensors<"logical_and(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using LogicalOr = OnTensors<"logical_or(Tensor self, Tensor other) -> Tensor | inplace out", gives::truth>;
using Where = OnTensors<"where.self(Tensor condition, Tensor self, Tensor other) -> Tensor | out", gives::chosen, kExact>;

using MulScalar = OnScalar<"mul.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::promoted, kExact>;
using DivScalar = OnScalar<"div.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::real, kExact>;
using RemainderScalar = OnScalar<"remainder.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::remainder>;
using PowScalar = OnScalar<"pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor | inplace out", gives::power>;
using EqScalar = OnScalar<"eq.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;
using NeScalar = OnScalar<"ne.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;
using LtScalar = OnScalar<"lt.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;
using LeScalar = OnScalar<"le.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;
using GtScalar = OnScalar<"gt.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;
using GeScalar = OnScalar<"ge.Scalar(Tensor self, Scalar other) -> Tensor | inplace out", gives::truth>;

using TanhBackward = OnTensors<"tanh_backward(Tensor grad_output, Tensor output) -> Tensor", gives::floating>;
using SigmoidBackward = OnTensors<"sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor", gives::floating>;
using SiluBackward = OnTensors<"silu_backward(Tensor grad_output, Tensor self) -> Tensor", gives::floating>;
// clang-format on

struct Add {
  static constexpr auto schema =
      "add.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  Scalar alpha;
  Spec shape(Operands in) const;
};

struct AddScalar {
  static constexpr auto schema =
      "add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  Scalar other, alpha;
  Spec shape(Operands in) const;
};

struct Sub {
  static constexpr auto schema =
      "sub.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  Scalar alpha;
  Spec shape(Operands in) const;
};

struct SubScalar {
  static constexpr auto schema =
      "sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  Scalar other, alpha;
  Spec shape(Operands in) const;
};

struct DivMode {
  static constexpr auto schema =
      "div.Tensor_mode(Tensor self, Tensor other, str? rounding_mode) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts | kChecksValues;
  std::optional<std::string> rounding_mode;
  Spec shape(Operands in) const;
};

struct Clamp {
  static constexpr auto schema =
      "clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  std::optional<Scalar> min, max;
  Spec shape(Operands in) const;
};

struct Addcmul {
  static constexpr auto schema =
      "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1) -> Tensor | inplace "
      "out";
  static constexpr Traits traits = kPointwise | kCasts;
  Scalar value;
  Spec shape(Operands in) const;
};

struct Addcdiv {
  static constexpr auto schema =
      "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1) -> Tensor | inplace "
      "out";
  static constexpr Traits traits = kPointwise | kCasts;
  Scalar value;
  Spec shape(Operands in) const;
};

struct Lerp {
  static constexpr auto schema =
      "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  Scalar weight;
  Spec shape(Operands in) const;
};

struct MaskedFill {
  static constexpr auto schema =
      "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor | inplace";
  static constexpr Traits traits = kPointwise;
  Scalar value;
  Spec shape(Operands in) const;
};

struct LeakyRelu {
  static constexpr auto schema =
      "leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  Scalar negative_slope;
  Spec shape(Operands in) const;
};

struct Gelu {
  static constexpr auto schema =
      "gelu(Tensor self, str approximate='none') -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  std::string approximate;
  Spec shape(Operands in) const;
};

/// The gradient where `self` is above the threshold, and zero elsewhere.
struct ThresholdBackward {
  static constexpr auto schema =
      "threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor";
  static constexpr Traits traits = kPointwise;
  Scalar threshold;
  Spec shape(Operands in) const;
};

struct LeakyReluBackward {
  static constexpr auto schema =
      "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope) -> Tensor";
  static constexpr Traits traits = kPointwise;
  Scalar negative_slope;
  Spec shape(Operands in) const;
};

struct GeluBackward {
  static constexpr auto schema =
      "gelu_backward(Tensor grad_output, Tensor self, str approximate='none') -> Tensor";
  static constexpr Traits traits = kPointwise;
  std::string approximate;
  Spec shape(Operands in) const;
};

}  // namespace ops
}  // namespace limpid
