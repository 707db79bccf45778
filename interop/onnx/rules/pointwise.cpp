// The rules of the pointwise operators.
#include "ops/pointwise/pointwise.h"
#include "interop/onnx/translate.h"

#include <cmath>
#include <numbers>

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using V = const Value&;

constexpr double kGeluCubic = 0.044715;
constexpr double kSqrt2OverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;

Scalar scalar(S s, const char* name) { return s.attribute(name).to<Scalar>(); }

// A number as a value of the dtype, so that float16's 0.1 equals 0.1.
Value value_as(S s, const Scalar& number, DType dtype) {
  return widened(s.builder.number(number, dtype));
}
Value value(S s, const char* name) { return value_as(s, scalar(s, name), s.out.dtype); }
Value other(S s) { return s.in.size() > 1 ? s[1] : value(s, "other"); }

// A factor with no dimensions keeps the precision that is computed in.
Term factor(S s) {
  if (s.in.size() == 1) return scalar(s, "other");
  return s.in[1].rank() == 0 && detail::is_half(s.out.dtype) ? cast(s.in[1], kFloat32) : s[1];
}

Value times_alpha(S s) {
  return scalar(s, "alpha").to<double>() == 1 ? other(s) : other(s) * value(s, "alpha");
}

Value compared(S s, const char* type) {
  const Tensor& self = s.node.operand(0)->meta();
  const bool has_two = s.in.size() > 1;
  const DType dtype = has_two ? result_type(detail::Borrowed(self, s.node.operand(1)->meta()))
                              : result_type(self, scalar(s, "other"));
  return compare(type, widened(cast(s.in[0], dtype)),
                 has_two ? widened(cast(s.in[1], dtype)) : value_as(s, scalar(s, "other"), dtype));
}

Value truth(S s, std::size_t i) { return cast(s.in[i], kBool); }
Value rounded(const char* type, V x) { return is_floating(x.dtype) ? unary(type, x) : x; }
Value larger(V x, V y) { return is_floating(x.dtype) ? binary("Max", x, y) : where(x < y, y, x); }
Value smaller(V x, V y) { return is_floating(x.dtype) ? binary("Min", x, y) : where(y < x, y, x); }

Value clamp(S s) {
  const auto& op = s.op<ops::Clamp>();
  const Value raised = op.min ? larger(s[0], value(s, "min")) : s[0];
  return op.max ? smaller(raised, value(s, "max")) : raised;
}

// From the nearer end, so that weights of 0 and 1 give the ends exactly.
Value lerp(V start, V end, double weight) {
  return std::abs(weight) < 0.5 ? start + (end - start) * weight
                                : end + (end - start) * (weight - 1);
}

// ---- Division and powers -----------------------------------------------------------------------

Value truncated_quotient(V x, V y) {
  if (is_floating(x.dtype)) {
    const Value quotient = x / y;
    return where(quotient < 0, unary("Ceil", quotient), unary("Floor", quotient));
  }
  // A processor traps on the lowest integer over -1.
  const Value negates = equal(y, -1);
  return where(negates, 0 - x, x / where(negates, 1, y));
}

Value left_over(V x, V y) {
  return is_floating(x.dtype) ? binary("Mod", x, y, {{"fmod", int64_t{1}}})
                              : x - truncated_quotient(x, y) * y;
}

Value rounds_away(V left, V y) { return ~equal(left, 0) & ((left < 0) ^ (y < 0)); }

Value remainder(V x, V y) {
  const Value left = left_over(x, y);
  return where(rounds_away(left, y), left + y, left);
}

// Not floor(x / y), which may round up first: 1 / 0.1 gives 10, but 0.1 fits only 9 times.
Value floored_quotient(V x, V y) {
  const Value left = left_over(x, y), excess = cast(rounds_away(left, y), x.dtype);
  if (!is_floating(x.dtype)) return truncated_quotient(x, y) - excess;
  return where(equal(y, 0), x / y, unary("Round", (x - left) / y - excess));
}

Value divide(S s) {
  const std::optional<std::string>& mode = s.op<ops::DivMode>().rounding_mode;
  if (!mode) return s[0] / factor(s);
  return mode == "floor" ? floored_quotient(s[0], s[1]) : truncated_quotient(s[0], s[1]);
}

// By squaring, since a runtime's Pow goes through a double. Only the first `bits` bits count.
Value integer_power(V base, V exponent, int bits) {
  const Value one = base.builder->number(1, base.dtype);
  Value result = one, square = base, rest = exponent;
  for (int bit = 0; bit < bits; ++bit) {
    const Value half = rest / 2;
    result = result * where(equal(half + half, rest), one, square);
    square = square * square;
    rest = half;
  }
  // Only 1 and -1 have an inverse that does not round to 0.
  return where((exponent < 0) & ~equal(base, 1) & ~equal(base, -1), 0, result);
}

Value power(S s) {
  if (is_floating(s.out.dtype)) return binary("Pow", s[0], s[1]);
  return integer_power(s[0], s[1], 8 * static_cast<int>(element_size(s.out.dtype)));
}

Value scalar_power(S s) {
  const Scalar exponent = scalar(s, "exponent");
  if (!is_floating(s.out.dtype)) {
    const auto bits = static_cast<int>(std::bit_width(exponent.to<std::uint64_t>() | 1U));
    return integer_power(s[0], value(s, "exponent"), bits);
  }
  if (std::abs(exponent.to<double>()) != 0.5) return binary("Pow", s[0], value(s, "exponent"));
  return exponent.to<double>() > 0 ? unary("Sqrt", s[0]) : 1 / unary("Sqrt", s[0]);
}

// ---- Transcendental functions ------------------------------------------------------------------

Value expm1(V x) {
  const Value t = unary("Tanh", x * 0.5);
  return where(unary("Abs", x) < 0.5, 2 * t / (1 - t), unary("Exp", x) - 1);
}

// The second factor undoes the rounding of 1 + x.
Value log1p(V x) {
  const Value u = x + 1;
  return where(equal(u, 1) | equal(u, kInfinity), x, unary("Log", u) * (x / (u - 1)));
}

// ONNX Runtime's Sigmoid has a small absolute error, but no correct digit from -17 down.
Value sigmoid(V x) {
  const Value small = unary("Exp", unary("Neg", unary("Abs", x)));
  return where(x < 0, small, 1) / (small + 1);
}

// Runtimes have Erf for float32 alone. For float64 this is the trapezoid rule, with steps of 1/4,
// on 2/pi * the integral of exp(-t^2) sin(2 x t) / t. It is exact to rounding up to |x| = 6, where
// erf has reached 1.
Value erf(V x) {
  if (x.dtype != kFloat64) return unary("Erf", x);
  Value total = x * 0.25;
  for (int n = 1; n <= 25; ++n)
    total = total + unary("Sin", x * (n / 2.0)) * (std::exp(-n * n / 16.0) / n);
  return where(unary("Abs", x) > 6, unary("Sign", x), total * (2 * std::numbers::inv_pi));
}

Value normal_cdf(V x) { return (erf(x / std::numbers::sqrt2) + 1) * 0.5; }
Value gelu_tanh(V x) { return unary("Tanh", (x + x * x * x * kGeluCubic) * kSqrt2OverPi); }
bool approximates(S s) { return s.attribute("approximate").to<std::string>() == "tanh"; }

Value gelu(S s) {
  const Value x = s[0];
  return x * (approximates(s) ? (gelu_tanh(x) + 1) * 0.5 : normal_cdf(x));
}

Value gelu_slope(S s, V x) {
  if (!approximates(s)) return normal_cdf(x) + x * unary("Exp", x * x * -0.5) * (kSqrt2OverPi / 2);
  const Value t = gelu_tanh(x);
  return (1 + t + x * (1 - t * t) * (1 + x * x * (3 * kGeluCubic)) * kSqrt2OverPi) * 0.5;
}

Value silu_slope(V x) {
  const Value gate = sigmoid(x);
  return gate * (1 + x * (1 - gate));
}

Value leaky(S s, V x, V passed) {
  return where(x > 0, passed, passed * scalar(s, "negative_slope"));
}

// clang-format off
constexpr Rule kRules[]{
    {"neg", [](S s) { return unary("Neg", s[0]); }},
    {"abs", [](S s) { return unary("Abs", s[0]); }},
    {"sign", [](S s) { return cast(s[0] > 0, kInt32) - cast(s[0] < 0, kInt32); }},
    {"floor", [](S s) { return rounded("Floor", s[0]); }},
    {"ceil", [](S s) { return rounded("Ceil", s[0]); }},
    {"round", [](S s) { return rounded("Round", s[0]); }},
    {"relu", [](S s) { return is_floating(s.out.dtype) ? unary("Relu", s[0]) : where(s[0] < 0, 0, s[0]); }},
    {"reciprocal", [](S s) { return unary("Reciprocal", s[0]); }},
    {"sqrt", [](S s) { return unary("Sqrt", s[0]); }},
    {"rsqrt", [](S s) { return unary("Reciprocal", unary("Sqrt", s[0])); }},
    {"exp", [](S s) { return unary("Exp", s[0]); }},
    {"expm1", [](S s) { return expm1(s[0]); }},
    {"log", [](S s) { return unary("Log", s[0]); }},
    {"log1p", [](S s) { return log1p(s[0]); }},
    {"sin", [](S s) { return unary("Sin", s[0]); }},
    {"cos", [](S s) { return unary("Cos", s[0]); }},
    {"tanh", [](S s) { return unary("Tanh", s[0]); }},
    {"sigmoid", [](S s) { return sigmoid(s[0]); }},
    {"erf", [](S s) { return erf(s[0]); }},
    {"silu", [](S s) { return s[0] * sigmoid(s[0]); }},
    {"gelu", gelu},
    {"leaky_relu", [](S s) { return leaky(s, s[0], s[0]); }},
    {"isnan", [](S s) { return is_nan(widened(s.in[0])); }},

    {"add.Tensor add.Scalar", [](S s) { return s[0] + times_alpha(s); }},
    {"sub.Tensor sub.Scalar", [](S s) { return s[0] - times_alpha(s); }},
    {"mul.Tensor mul.Scalar", [](S s) { return s[0] * factor(s); }},
    {"div.Tensor div.Scalar", [](S s) { return s[0] / factor(s); }},
    {"div.Tensor_mode", divide},
    {"remainder.Tensor remainder.Scalar", [](S s) { return remainder(s[0], other(s)); }},
    {"pow.Tensor_Tensor", power},
    {"pow.Tensor_Scalar", scalar_power},
    {"maximum", [](S s) { return larger(s[0], s[1]); }},
    {"minimum", [](S s) { return smaller(s[0], s[1]); }},
    {"clamp", clamp},
    {"addcmul", [](S s) { return s[0] + scaled(s[1], scalar(s, "value")) * s[2]; }},
    {"addcdiv", [](S s) { return s[0] + scaled(s[1], scalar(s, "value")) / s[2]; }},
    {"lerp.Scalar", [](S s) { return lerp(s[0], s[1], scalar(s, "weight").to<double>()); }},

    {"eq.Tensor eq.Scalar", [](S s) { return compared(s, "Equal"); }},
    {"ne.Tensor ne.Scalar", [](S s) { return ~compared(s, "Equal"); }},
    {"lt.Tensor lt.Scalar", [](S s) { return compared(s, "Less"); }},
    {"le.Tensor le.Scalar", [](S s) { return compared(s, "LessOrEqual"); }},
    {"gt.Tensor gt.Scalar", [](S s) { return compared(s, "Greater"); }},
    {"ge.Tensor ge.Scalar", [](S s) { return compared(s, "GreaterOrEqual"); }},
    {"logical_not", [](S s) { return ~truth(s, 0); }},
    {"logical_and", [](S s) { return truth(s, 0) & truth(s, 1); }},
    {"logical_or", [](S s) { return truth(s, 0) | truth(s, 1); }},
    {"where.self", [](S s) { return where(truth(s, 0), s[1], s[2]); }},
    {"masked_fill.Scalar", [](S s) { return where(truth(s, 1), value(s, "value"), s[0]); }},

    {"tanh_backward", [](S s) { return s[0] * (1 - s[1] * s[1]); }},
    {"sigmoid_backward", [](S s) { return s[0] * (1 - s[1]) * s[1]; }},
    {"silu_backward", [](S s) { return s[0] * silu_slope(s[1]); }},
    {"gelu_backward", [](S s) { return s[0] * gelu_slope(s, s[1]); }},
    {"leaky_relu_backward", [](S s) { return leaky(s, s[1], s[0]); }},
    {"threshold_backward", [](S s) { return where(compare("LessOrEqual", s[1], value(s, "threshold")), 0, s[0]); }},
};
// clang-format on

}  // namespace

Rules pointwise_rules() { return kRules; }

}  // namespace limpid::to_onnx
