// The pointwise operators, each with its formula; see formula.h.
#pragma once

#include <limpid/ops/formula.h>

#include <numbers>
#include <string>

namespace limpid::ops {

// clang-format off
struct Neg        : Unary<"neg", kNoBool>                      { static auto formula(auto x) { return -x; } };
struct Abs        : Unary<"abs", kNoBool>                      { static auto formula(auto x) { return abs(x); } };
struct Sign       : Unary<"sign", kAnyDType>                   { static auto formula(auto x) { return where(x > 0, 1, where(x < 0, -1, 0)); } };
struct Floor      : Unary<"floor", kNoBool>                    { static auto formula(auto x) { return floor(x); } };
struct Ceil       : Unary<"ceil", kNoBool>                     { static auto formula(auto x) { return ceil(x); } };
struct Round      : Unary<"round", kNoBool>                    { static auto formula(auto x) { return round(x); } };
struct Relu       : Unary<"relu", kNoBool>                     { static auto formula(auto x) { return relu(x); } };
struct Reciprocal : Unary<"reciprocal", kToFloat>              { static auto formula(auto x) { return 1 / x; } };
struct Sqrt       : Unary<"sqrt", kToFloat>                    { static auto formula(auto x) { return sqrt(x); } };
struct Rsqrt      : Unary<"rsqrt", kToFloat>                   { static auto formula(auto x) { return 1 / sqrt(x); } };
struct Exp        : Unary<"exp", kToFloat | kTranscendental>   { static auto formula(auto x) { return exp(x); } };
struct Expm1      : Unary<"expm1", kToFloat | kTranscendental> { static auto formula(auto x) { return expm1(x); } };
struct Log        : Unary<"log", kToFloat | kTranscendental>   { static auto formula(auto x) { return log(x); } };
struct Log1p      : Unary<"log1p", kToFloat | kTranscendental> { static auto formula(auto x) { return log1p(x); } };
struct Sin        : Unary<"sin", kToFloat | kTranscendental>   { static auto formula(auto x) { return sin(x); } };
struct Cos        : Unary<"cos", kToFloat | kTranscendental>   { static auto formula(auto x) { return cos(x); } };
struct Tanh       : Unary<"tanh", kToFloat | kTranscendental>  { static auto formula(auto x) { return tanh(x); } };
struct Erf        : Unary<"erf", kToFloat | kTranscendental>   { static auto formula(auto x) { return erf(x); } };
struct LogicalNot : Unary<"logical_not", kLogical>             { static auto formula(auto x) { return ~x; } };

struct Mul        : Binary<"mul.Tensor", kAnyDType | kScales> { static auto formula(auto x, auto y) { return x * y; } };
struct Div        : Binary<"div.Tensor", kToFloat | kScales>  { static auto formula(auto x, auto y) { return x / y; } };
struct Eq         : Binary<"eq.Tensor", kCompares>            { static auto formula(auto x, auto y) { return x == y; } };
struct Ne         : Binary<"ne.Tensor", kCompares>            { static auto formula(auto x, auto y) { return ~(x == y); } };
struct Lt         : Binary<"lt.Tensor", kCompares>            { static auto formula(auto x, auto y) { return x < y; } };
struct Le         : Binary<"le.Tensor", kCompares>            { static auto formula(auto x, auto y) { return x <= y; } };
struct Gt         : Binary<"gt.Tensor", kCompares>            { static auto formula(auto x, auto y) { return x > y; } };
struct Ge         : Binary<"ge.Tensor", kCompares>            { static auto formula(auto x, auto y) { return x >= y; } };
struct LogicalAnd : Binary<"logical_and", kLogical>           { static auto formula(auto x, auto y) { return x & y; } };
struct LogicalOr  : Binary<"logical_or", kLogical>            { static auto formula(auto x, auto y) { return x | y; } };
// clang-format on

using MulScalar = WithScalar<"mul.Scalar", Mul, kExact>;
using DivScalar = WithScalar<"div.Scalar", Div, kExact>;
using EqScalar = WithScalar<"eq.Scalar", Eq>;
using NeScalar = WithScalar<"ne.Scalar", Ne>;
using LtScalar = WithScalar<"lt.Scalar", Lt>;
using LeScalar = WithScalar<"le.Scalar", Le>;
using GtScalar = WithScalar<"gt.Scalar", Gt>;
using GeScalar = WithScalar<"ge.Scalar", Ge>;

// ---- Arithmetic --------------------------------------------------------------------------------

struct Add {
  static constexpr auto schema =
      "add.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kAnyDType;
  Scalar alpha;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto alpha) { return x + alpha * y; }
};

struct AddScalar {
  static constexpr auto schema =
      "add.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kAnyDType;
  Scalar other, alpha;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto alpha) { return Add::formula(x, y, alpha); }
};

struct Sub {
  static constexpr auto schema =
      "sub.Tensor(Tensor self, Tensor other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kNoBool;
  Scalar alpha;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto alpha) { return x - alpha * y; }
};

struct SubScalar {
  static constexpr auto schema =
      "sub.Scalar(Tensor self, Scalar other, Scalar alpha=1) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kNoBool;
  Scalar other, alpha;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto alpha) { return Sub::formula(x, y, alpha); }
};

struct Addcmul {
  static constexpr auto schema =
      "addcmul(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)"
      " -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kNoBool | kScales;
  Scalar value;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto z, auto value) { return x + value * y * z; }
};

struct Addcdiv {
  static constexpr auto schema =
      "addcdiv(Tensor self, Tensor tensor1, Tensor tensor2, Scalar value=1)"
      " -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kScales;
  Scalar value;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y, auto z, auto value) { return x + value * y / z; }
};

struct LerpFromEnd : OnTensors<"(Tensor self, Tensor end, Scalar weight)", kFloatOnly | kScales> {
  static auto formula(auto start, auto end, auto weight) {
    return end + (weight - 1) * (end - start);
  }
};

struct Lerp {
  static constexpr auto schema =
      "lerp.Scalar(Tensor self, Tensor end, Scalar weight) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kScales;
  Scalar weight;
  Spec shape(Operands in) const;
  static auto formula(auto start, auto end, auto weight) { return start + weight * (end - start); }
  /// From the nearer end, so that weights of 0 and 1 give the ends exactly.
  auto choose(const auto& use) const {
    const bool is_early = weight.toDouble() > -0.5 && weight.toDouble() < 0.5;
    return is_early ? use(*this, weight) : use(LerpFromEnd{}, weight);
  }
};

/// What `lerp` comes to when its weight is a tensor.
struct LerpEach : OnTensors<"_lerp(Tensor self, Tensor end, Tensor weight) -> Tensor", kFloatOnly> {
  static auto formula(auto start, auto end, auto weight) {
    const auto early = Lerp::formula(start, end, weight);
    const auto late = LerpFromEnd::formula(start, end, weight);
    return where(abs(weight) < 0.5, early, late);
  }
};

/// The terms of `huber_loss` and `smooth_l1_loss`.
struct Huber {
  static constexpr auto schema =
      "_huber(Tensor self, Tensor target, Scalar delta, Scalar scale) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly;
  Scalar delta, scale;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto x, auto y, auto delta, auto scale) {
    const auto size = abs(x - y), curved = minimum(size, delta);
    return scale * ((size - curved * 0.5) * curved);
  }
};

/// The terms of `binary_cross_entropy_with_logits`.
struct LogisticLoss : OnTensors<"_logistic_loss(Tensor self, Tensor target) -> Tensor",
                                kFloatOnly | kTranscendental> {
  static auto formula(auto x, auto y) {
    const auto curve = log1p(exp(-abs(x)));
    return (where(x < 0, 0, 1) - y) * x + curve;
  }
};

// ---- Division with rounding, and powers --------------------------------------------------------

struct DivTrunc : Binary<"div_trunc", kNoBool | kNoSimd | kDivides> {
  static auto formula(auto x, auto y) { return div_trunc(x, y); }
};

struct DivFloor : Binary<"div_floor", kNoBool | kNoSimd | kDivides> {
  static auto formula(auto x, auto y) { return div_floor(x, y); }
};

struct DivMode {
  static constexpr auto schema =
      "div.Tensor_mode(Tensor self, Tensor other, str? rounding_mode) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts | kChecksValues;
  std::optional<std::string> rounding_mode;
  Spec shape(Operands in) const;
  auto choose(const auto& use) const {
    if (!rounding_mode) return use(Div{});
    return rounding_mode == "floor" ? use(DivFloor{}) : use(DivTrunc{});
  }
};

struct Remainder : Binary<"remainder.Tensor", kNoBool | kNoSimd | kDivides> {
  static auto formula(auto x, auto y) { return remainder(x, y); }
};

struct RemainderScalar {
  static constexpr auto schema =
      "remainder.Scalar(Tensor self, Scalar other) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kNoBool | kNoSimd;
  Scalar other;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y) { return remainder(x, y); }
};

struct Pow : OnTensors<"pow.Tensor_Tensor(Tensor self, Tensor exponent) -> Tensor | inplace out",
                       kNoBool | kNoSimd> {
  static auto formula(auto x, auto y) { return pow(x, y); }
};

struct Square : Unary<"square", kAnyDType> {
  static auto formula(auto x) { return x * x; }
};

struct Cube : Unary<"cube", kAnyDType> {
  static auto formula(auto x) { return x * x * x; }
};

struct PowScalar {
  static constexpr auto schema =
      "pow.Tensor_Scalar(Tensor self, Scalar exponent) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise | kCasts;
  static constexpr FormulaTraits formula_traits = kAnyDType | kNoSimd;
  Scalar exponent;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto y) { return pow(x, y); }
  auto choose(const auto& use) const {
    const double power = exponent.toDouble();
    if (power == 2) return use(Square{});
    if (power == 3) return use(Cube{});
    if (power == 0.5) return use(Sqrt{});
    if (power == -0.5) return use(Rsqrt{});
    if (power == -1) return use(Reciprocal{});
    return use(*this, exponent);
  }
};

// ---- Choosing between values -------------------------------------------------------------------

struct IsNan : OnTensors<"isnan(Tensor self) -> Tensor", kCompares> {
  static auto formula(auto x) { return isnan(x); }
};

struct Maximum : OnTensors<"maximum(Tensor self, Tensor other) -> Tensor | out", kAnyDType> {
  static auto formula(auto x, auto y) { return maximum(x, y); }
};

struct Minimum : OnTensors<"minimum(Tensor self, Tensor other) -> Tensor | out", kAnyDType> {
  static auto formula(auto x, auto y) { return minimum(x, y); }
};

using ClampMin = WithScalar<"clamp_min", Maximum>;
using ClampMax = WithScalar<"clamp_max", Minimum>;

struct Clamp {
  static constexpr auto schema =
      "clamp(Tensor self, Scalar? min=None, Scalar? max=None) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kNoBool;
  std::optional<Scalar> min, max;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto min, auto max) { return minimum(maximum(x, min), max); }
  auto choose(const auto& use) const {
    if (min && max) return use(*this, *min, *max);
    return min ? use(ClampMin{}, *min) : use(ClampMax{}, *max);
  }
};

/// `nan_to_num`, which gives an infinity the nearest number within `largest`.
struct NanToNum {
  static constexpr auto schema = "_nan_to_num(Tensor self, Scalar nan, Scalar largest) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly;
  Scalar nan, largest;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto x, auto nan, auto largest) {
    return where(isnan(x), nan, Clamp::formula(x, -largest, largest));
  }
};

struct Where {
  static constexpr auto schema =
      "where.self(Tensor condition, Tensor self, Tensor other) -> Tensor | out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kAnyDType | condition_at(0);
  Spec shape(Operands in) const;
  static auto formula(auto condition, auto x, auto y) { return where(condition, x, y); }
};

struct MaskedFill {
  static constexpr auto schema =
      "masked_fill.Scalar(Tensor self, Tensor mask, Scalar value) -> Tensor | inplace";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kAnyDType | condition_at(1);
  Scalar value;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto mask, auto value) { return where(mask, value, x); }
};

// ---- Activations, and the operators that their derivatives call --------------------------------

struct Sigmoid : Unary<"sigmoid", kToFloat | kTranscendental> {
  static auto formula(auto x) {
    const auto small = exp(-abs(x));  // Never overflows.
    return where(x < 0, small, 1) / (1 + small);
  }
};

struct Silu : Unary<"silu", kFloatOnly | kTranscendental> {
  static auto formula(auto x) { return x * Sigmoid::formula(x); }
};

struct Hardsigmoid : Unary<"hardsigmoid", kFloatOnly> {
  static auto formula(auto x) { return minimum(relu(x + 3), 6) / 6; }
};

struct Hardswish : Unary<"hardswish", kFloatOnly> {
  static auto formula(auto x) { return x * Hardsigmoid::formula(x); }
};

struct LeakyRelu {
  static constexpr auto schema =
      "leaky_relu(Tensor self, Scalar negative_slope=0.01) -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kScales;
  Scalar negative_slope;
  Spec shape(Operands in) const;
  static auto formula(auto x, auto slope) { return where(x > 0, x, x * slope); }
};

/// `prelu`, with slopes that broadcast.
struct Prelu : OnTensors<"_prelu_kernel(Tensor self, Tensor weight) -> Tensor", kFloatOnly> {
  static auto formula(auto x, auto slope) { return LeakyRelu::formula(x, slope); }
};

/// `elu` with a scale of 1.
struct Elu {
  static constexpr auto schema = "_elu(Tensor self, Scalar alpha, Scalar input_scale) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kTranscendental;
  Scalar alpha, input_scale;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto x, auto alpha, auto input_scale) {
    const auto curve = alpha * expm1(input_scale * x);
    return where(x > 0, x, curve);
  }
};

/// `softplus`, but for float16 and bfloat16 it rounds its numbers.
struct Softplus {
  static constexpr auto schema = "_softplus(Tensor self, Scalar beta, Scalar threshold) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kTranscendental;
  Scalar beta, threshold;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto x, auto beta, auto threshold) {
    const auto scaled = beta * x, curve = log1p(exp(scaled)) / beta;
    return where(scaled > threshold, x, curve);
  }
};

struct LogSigmoid : OnTensors<"log_sigmoid(Tensor self) -> Tensor", kFloatOnly | kTranscendental> {
  static auto formula(auto x) {
    const auto curve = log1p(exp(-abs(x)));
    return minimum(x, 0) - curve;
  }
};

/// x (1 + tanh(u)) / 2 equals x sigmoid(2u), in which nothing cancels. 2u = kLinear x + kCubic x^3.
struct GeluTanh : Unary<"gelu_tanh", kFloatOnly | kTranscendental> {
  static constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = kLinear * 0.044715;
  static auto gate(auto x) { return Sigmoid::formula(x * mul_add(x * x, kCubic, kLinear)); }
  static auto formula(auto x) { return x * gate(x); }
};

struct Gelu {
  static constexpr auto schema =
      "gelu(Tensor self, str approximate='none') -> Tensor | inplace out";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kTranscendental;
  std::string approximate;
  Spec shape(Operands in) const;
  static auto formula(auto x) { return x * normal_cdf(x); }
  auto choose(const auto& use) const {
    return approximate == "tanh" ? use(GeluTanh{}) : use(*this);
  }
};

struct TanhBackward
    : OnTensors<"tanh_backward(Tensor grad_output, Tensor output) -> Tensor", kFloatOnly> {
  static auto formula(auto grad, auto y) { return grad * (1 - y * y); }
};

struct SigmoidBackward
    : OnTensors<"sigmoid_backward(Tensor grad_output, Tensor output) -> Tensor", kFloatOnly> {
  static auto formula(auto grad, auto y) { return grad * (1 - y) * y; }
};

struct SiluBackward : OnTensors<"silu_backward(Tensor grad_output, Tensor self) -> Tensor",
                                kFloatOnly | kTranscendental> {
  static auto formula(auto grad, auto x) {
    const auto gate = Sigmoid::formula(x);
    return grad * mul_add(x * gate, 1 - gate, gate);
  }
};

struct ThresholdBackward {
  static constexpr auto schema =
      "threshold_backward(Tensor grad_output, Tensor self, Scalar threshold) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly;
  Scalar threshold;
  Spec shape(Operands in) const;
  static auto formula(auto grad, auto x, auto threshold) { return where(x <= threshold, 0, grad); }
};

struct LeakyReluBackward {
  static constexpr auto schema =
      "leaky_relu_backward(Tensor grad_output, Tensor self, Scalar negative_slope) -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kScales;
  Scalar negative_slope;
  Spec shape(Operands in) const;
  static auto formula(auto grad, auto x, auto slope) { return where(x > 0, grad, grad * slope); }
};

struct HardswishBackward
    : OnTensors<"hardswish_backward(Tensor grad_output, Tensor self) -> Tensor", kFloatOnly> {
  static auto formula(auto grad, auto x) {
    const auto curved = grad * (x / 3 + 0.5), rising = where(x < 3, curved, grad);
    return where(x <= -3, 0, rising);
  }
};

struct HardtanhBackward {
  static constexpr auto schema =
      "hardtanh_backward(Tensor grad_output, Tensor self, Scalar min_val, Scalar max_val) -> "
      "Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly;
  Scalar min_val, max_val;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto grad, auto x, auto min, auto max) {
    const auto above = where(x > min, grad, 0);
    return where(x < max, above, 0);
  }
};

struct HuberBackward {
  static constexpr auto schema =
      "_huber_backward(Tensor grad_output, Tensor self, Tensor target, Scalar delta, Scalar scale) "
      "-> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly;
  Scalar delta, scale;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in), kFloatOnly);
  }
  static auto formula(auto grad, auto x, auto y, auto delta, auto scale) {
    const auto below = minimum(x - y, delta);
    return grad * (scale * maximum(below, -delta));
  }
};

struct GeluTanhBackward : Binary<"gelu_tanh_backward", kFloatOnly | kTranscendental> {
  static auto formula(auto grad, auto x) {
    const auto gate = GeluTanh::gate(x);
    const auto slope = mul_add(x * x, 3 * GeluTanh::kCubic, GeluTanh::kLinear);
    return grad * mul_add(x * gate * (1 - gate), slope, gate);
  }
};

struct GeluBackward {
  static constexpr auto schema =
      "gelu_backward(Tensor grad_output, Tensor self, str approximate='none') -> Tensor";
  static constexpr Traits traits = kPointwise;
  static constexpr FormulaTraits formula_traits = kFloatOnly | kTranscendental;
  std::string approximate;
  Spec shape(Operands in) const;
  static auto formula(auto grad, auto x) {
    const auto density = exp(x * x * -0.5) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return grad * mul_add(x, density, normal_cdf(x));
  }
  auto choose(const auto& use) const {
    return approximate == "tanh" ? use(GeluTanhBackward{}) : use(*this);
  }
};

// ---- All of them -------------------------------------------------------------------------------

/// Each is declared, and gets its CPU kernel, its fused step and its ONNX rule, from this list.
using PointwiseOperators =
    TypeList<Neg, Abs, Sign, Floor, Ceil, Round, Relu, Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log,
             Log1p, Sin, Cos, Tanh, Erf, LogicalNot, Mul, Div, Eq, Ne, Lt, Le, Gt, Ge, LogicalAnd,
             LogicalOr, MulScalar, DivScalar, EqScalar, NeScalar, LtScalar, LeScalar, GtScalar,
             GeScalar, Add, AddScalar, Sub, SubScalar, Addcmul, Addcdiv, Lerp, DivMode, Remainder,
             RemainderScalar, Pow, PowScalar, IsNan, Maximum, Minimum, Clamp, Where, MaskedFill,
             Sigmoid, Silu, Hardsigmoid, Hardswish, LeakyRelu, Gelu, TanhBackward, SigmoidBackward,
             SiluBackward, ThresholdBackward, LeakyReluBackward, GeluBackward, LerpEach, Huber,
             Prelu, Elu, Softplus, LogSigmoid, HardswishBackward, HardtanhBackward, HuberBackward,
             LogisticLoss, NanToNum>;

/// Formulas that an operator's `choose` may pick. They are not operators, and cannot be called.
using PointwiseVariants = TypeList<LerpFromEnd, DivTrunc, DivFloor, Square, Cube, ClampMin,
                                   ClampMax, GeluTanh, GeluTanhBackward>;

}  // namespace limpid::ops
