// The rules of the functions that formulas are made of. Every other pointwise operator decomposes
// into these, and so do these if their operands are not of one dtype that ONNX has them for.
#include <limpid/ops/pointwise.h>
#include "interop/onnx/translate.h"

#include <cmath>
#include <numbers>

namespace limpid::to_onnx {
namespace {

using S = const Site&;

bool of_one_dtype(S s) { return s.in.front().dtype == s.in.back().dtype; }
bool floats(S s) { return of_one_dtype(s) && is_floating(s.in[0].dtype); }
bool bools(S s) { return of_one_dtype(s) && s.in[0].dtype == kBool; }
bool unscaled(S s) {
  return of_one_dtype(s) && s.builder.always(s.attribute("alpha").to<Scalar>().toDouble() == 1);
}

Value node_if(bool fits, const char* type, S s) {
  if (!fits) return decomposed(s)[0];
  const Value x = widened(s.in[0]);
  return s.in.size() == 1 ? unary(type, x) : binary(type, x, widened(s.in[1]));
}

Value comparison(const char* type, S s) {
  if (!of_one_dtype(s)) return decomposed(s)[0];
  const Value x = widened(s.in[0]);
  return compare(type, x, widened(s.in[1]));
}

Value logic(const char* type, S s) {
  if (!bools(s)) return decomposed(s)[0];
  return s.in.size() == 1 ? unary(type, s.in[0]) : binary(type, s.in[0], s.in[1]);
}

Value choice(S s) {
  const Value condition = cast(s.in[0], kBool), yes = cast(s.in[1], s.out.dtype);
  return where(condition, yes, cast(s.in[2], s.out.dtype));
}

Value larger(S s) {
  const Value x = s[0], y = s[1];
  return is_floating(x.dtype) ? binary("Max", x, y) : where(x < y, y, x);
}

// A root differs from a power at -0 and -inf.
Value power(S s) {
  if (!is_floating(s.out.dtype) || !s.has_changing_numbers()) return decomposed(s)[0];
  const Value x = s[0], exponent = widened(s.number("exponent")), root = unary("Sqrt", x);
  const Value usual = binary("Pow", x, exponent), inverse = unary("Reciprocal", root);
  const Value unless_root = where(equal(exponent, -0.5), inverse, usual);
  return where(equal(exponent, 0.5), root, unless_root);
}

// A processor traps on the lowest integer over -1.
Value truncated_quotient(S s) {
  if (is_floating(s.out.dtype) || s.op<ops::DivMode>().rounding_mode != "trunc") {
    return decomposed(s)[0];
  }
  const Value x = s[0], y = s[1], negates = equal(y, -1), negated = 0 - x;
  return where(negates, negated, x / where(negates, 1, y));
}

// Mod gives the sign of the dividend, where `remainder` has that of the divisor.
Value left_over(S s) {
  if (!floats(s)) return decomposed(s)[0];
  const Value x = s[0], y = s[1], left = binary("Mod", x, y, {{"fmod", int64_t{1}}});
  const Value is_opposed = left * unary("Sign", y) < 0;
  return where(is_opposed, left + y, left);
}

// Runtimes have Erf for float32 alone. For float64 this is the trapezoid rule, with steps of 1/4,
// on 2/pi * the integral of exp(-t^2) sin(2 x t) / t. It is exact to rounding up to |x| = 6, where
// erf has reached 1.
Value error_function(S s) {
  const Value x = s[0];
  if (x.dtype != kFloat64) return unary("Erf", x);
  Value total = x * 0.25;
  for (int n = 1; n <= 25; ++n) {
    total = total + unary("Sin", x * (n / 2.0)) * (std::exp(-n * n / 16.0) / n);
  }
  const Value is_far = unary("Abs", x) > 6, sign = unary("Sign", x);
  return where(is_far, sign, total * (2 * std::numbers::inv_pi));
}

// Runtimes have Atan for float32 alone. For float64, the angle that is left is so small that it
// equals its tangent.
Value arctangent(S site) {
  const Value given = site[0], rough = unary("Atan", cast(given, kFloat32));
  if (given.dtype != kFloat64) return rough;
  const Value angle = cast(rough, kFloat64), s = unary("Sin", angle), c = unary("Cos", angle);
  const Value x = where(given > 1e300, 1e300, where(given < -1e300, -1e300, given));
  return angle + (x * c - s) / (x * s + c);
}

// clang-format off
constexpr Rule kRules[]{
    {"neg",               [](S s) { return unary("Neg", s[0]); }},
    {"abs",               [](S s) { return unary("Abs", s[0]); }},
    {"reciprocal",        [](S s) { return unary("Reciprocal", s[0]); }},
    {"sqrt",              [](S s) { return unary("Sqrt", s[0]); }},
    {"exp",               [](S s) { return unary("Exp", s[0]); }},
    {"log",               [](S s) { return unary("Log", s[0]); }},
    {"sin",               [](S s) { return unary("Sin", s[0]); }},
    {"cos",               [](S s) { return unary("Cos", s[0]); }},
    {"tanh",              [](S s) { return unary("Tanh", s[0]); }},
    {"isnan",             [](S s) { return is_nan(widened(s.in[0])); }},
    {"relu",              [](S s) { return node_if(floats(s), "Relu", s); }},
    {"floor",             [](S s) { return node_if(floats(s), "Floor", s); }},
    {"ceil",              [](S s) { return node_if(floats(s), "Ceil", s); }},
    {"round",             [](S s) { return node_if(floats(s), "Round", s); }},
    {"minimum",           [](S s) { return node_if(floats(s), "Min", s); }},
    {"pow.Tensor_Tensor", [](S s) { return node_if(floats(s), "Pow", s); }},
    {"div.Tensor",        [](S s) { return node_if(floats(s), "Div", s); }},
    {"mul.Tensor",        [](S s) { return node_if(of_one_dtype(s), "Mul", s); }},
    {"add.Tensor",        [](S s) { return node_if(unscaled(s), "Add", s); }},
    {"sub.Tensor",        [](S s) { return node_if(unscaled(s), "Sub", s); }},
    {"eq.Tensor",         [](S s) { return comparison("Equal", s); }},
    {"lt.Tensor",         [](S s) { return comparison("Less", s); }},
    {"le.Tensor",         [](S s) { return comparison("LessOrEqual", s); }},
    {"logical_not",       [](S s) { return logic("Not", s); }},
    {"logical_and",       [](S s) { return logic("And", s); }},
    {"logical_or",        [](S s) { return logic("Or", s); }},
    {"where.self",        choice},
    {"pow.Tensor_Scalar", power},
    {"maximum",           larger},
    {"div.Tensor_mode",   truncated_quotient},
    {"remainder.Tensor",  left_over},
    {"erf",               error_function},
    {"atan",              arctangent},
};
// clang-format on

}  // namespace

Rules pointwise_rules() { return kRules; }

}  // namespace limpid::to_onnx
