#include "interop/onnx/formula_values.h"

#include <cmath>
#include <numbers>

namespace limpid::to_onnx::formula {
namespace {

using X = const Symbol&;

// Of whichever is no bare number.
DType dtype_of(X x, X y) { return (x.term.value ? x : y).term.value.dtype; }
bool is_float(X x, X y) { return is_floating(dtype_of(x, y)); }
bool is_float(X x) { return is_float(x, x); }
bool is_one(X x) { return x.known && x.known->toDouble() == 1; }

Symbol node(const char* type, X x) { return unary(type, x.term.value); }
Symbol node(const char* type, X x, X y) { return binary(type, x.term, y.term); }
Mask comparison(const char* type, X x, X y) {
  return {compare(type, x.term, y.term), dtype_of(x, y)};
}

// What is left by a division that rounds towards zero.
Symbol left_over(X x, X y) {
  if (is_float(x, y)) return binary("Mod", x.term, y.term, {{"fmod", int64_t{1}}});
  return x - div_trunc(x, y) * y;
}

// Whether rounding a quotient down is not the same as rounding it towards zero.
Mask rounds_away(X left, X y) {
  return ~(left == 0) & Mask{binary("Xor", (left < 0).value, (y < 0).value), dtype_of(left, y)};
}

}  // namespace

Symbol operator-(X x) { return node("Neg", x); }
Symbol operator+(X x, X y) { return node("Add", x, y); }
Symbol operator-(X x, X y) { return node("Sub", x, y); }
Symbol operator*(X x, X y) {
  if (is_one(x) && y.term.value) return y;  // The usual `alpha`.
  return node("Mul", x, y);
}
Symbol operator/(X x, X y) { return node("Div", x, y); }

Mask operator==(X x, X y) { return comparison("Equal", x, y); }
Mask operator<(X x, X y) { return comparison("Less", x, y); }
Mask operator<=(X x, X y) { return comparison("LessOrEqual", x, y); }
Mask operator>(X x, X y) { return comparison("Greater", x, y); }
Mask operator>=(X x, X y) { return comparison("GreaterOrEqual", x, y); }
Mask isnan(X x) { return {is_nan(x.term.value), x.term.value.dtype}; }
Mask operator&(const Mask& a, const Mask& b) { return {binary("And", a.value, b.value), a.dtype}; }
Mask operator|(const Mask& a, const Mask& b) { return {binary("Or", a.value, b.value), a.dtype}; }
Mask operator~(const Mask& a) { return {unary("Not", a.value), a.dtype}; }

Symbol where(const Mask& mask, X x, X y) {
  const Term yes = x.term.value ? x.term : mask.value.builder->number(x.term.number, mask.dtype);
  return to_onnx::where(mask.value, yes, y.term);
}

Symbol maximum(X x, X y) { return is_float(x, y) ? node("Max", x, y) : where(x < y, y, x); }
Symbol minimum(X x, X y) { return is_float(x, y) ? node("Min", x, y) : where(y < x, y, x); }
Symbol relu(X x) { return is_float(x) ? node("Relu", x) : where(x < 0, 0, x); }
Symbol abs(X x) { return node("Abs", x); }
Symbol floor(X x) { return is_float(x) ? node("Floor", x) : x; }
Symbol ceil(X x) { return is_float(x) ? node("Ceil", x) : x; }
Symbol round(X x) { return is_float(x) ? node("Round", x) : x; }
Symbol sqrt(X x) { return node("Sqrt", x); }

// ---- Division and powers -----------------------------------------------------------------------

Symbol div_trunc(X x, X y) {
  if (is_float(x, y)) {
    const Symbol quotient = x / y;
    return where(quotient < 0, ceil(quotient), floor(quotient));
  }
  // A processor traps on the lowest integer over -1.
  const Mask negates = y == -1;
  return where(negates, 0 - x, x / where(negates, 1, y));
}

// Not floor(x / y), which may round up first: 1 / 0.1 gives 10, but 0.1 fits only 9 times.
Symbol div_floor(X x, X y) {
  const Symbol left = left_over(x, y), excess = cast(rounds_away(left, y).value, dtype_of(x, y));
  if (!is_float(x, y)) return div_trunc(x, y) - excess;
  return where(y == 0, x / y, round((x - left) / y - excess));
}

Symbol remainder(X x, X y) {
  const Symbol left = left_over(x, y);
  return where(rounds_away(left, y), left + y, left);
}

// Integers by squaring, since a runtime's Pow goes through a double.
Symbol pow(X x, X y) {
  if (is_float(x, y)) return node("Pow", x, y);
  const auto bits = y.known
                        ? static_cast<int64_t>(std::bit_width(y.known->to<std::uint64_t>() | 1U))
                        : 8 * element_size(dtype_of(x, y));
  Symbol result = 1, square = x, rest = y;
  for (int64_t bit = 0; bit < bits; ++bit) {
    const Symbol half = rest / 2;
    result = result * where(half + half == rest, 1, square);
    square = square * square;
    rest = half;
  }
  // Only 1 and -1 have an inverse that does not round to 0.
  return where((y < 0) & ~(x == 1) & ~(x == -1), 0, result);
}

// ---- Transcendental functions ------------------------------------------------------------------

Symbol mul_add(X x, X y, X z) { return x * y + z; }
Symbol exp(X x) { return node("Exp", x); }
Symbol log(X x) { return node("Log", x); }
Symbol sin(X x) { return node("Sin", x); }
Symbol cos(X x) { return node("Cos", x); }
Symbol tanh(X x) { return node("Tanh", x); }

Symbol expm1(X x) {
  const Symbol t = tanh(x * 0.5);
  return where(abs(x) < 0.5, 2 * t / (1 - t), exp(x) - 1);
}

// The second factor undoes the rounding of 1 + x.
Symbol log1p(X x) {
  const Symbol u = x + 1;
  return where((u == 1) | (u == kInfinity), x, log(u) * (x / (u - 1)));
}

// Runtimes have Erf for float32 alone. For float64 this is the trapezoid rule, with steps of 1/4,
// on 2/pi * the integral of exp(-t^2) sin(2 x t) / t. It is exact to rounding up to |x| = 6, where
// erf has reached 1.
Symbol erf(X x) {
  if (x.term.value.dtype != kFloat64) return node("Erf", x);
  Symbol total = x * 0.25;
  for (int n = 1; n <= 25; ++n) total = total + sin(x * (n / 2.0)) * (std::exp(-n * n / 16.0) / n);
  return where(abs(x) > 6, node("Sign", x), total * (2 * std::numbers::inv_pi));
}

Symbol normal_cdf(X x) { return (erf(x / std::numbers::sqrt2) + 1) * 0.5; }

}  // namespace limpid::to_onnx::formula
