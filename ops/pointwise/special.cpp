// The operators of special.h. Their decompositions serve backends that have no such functions.
#include <limpid/ops/special.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/function_forms.h"
#include "ops/pointwise/promotion.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace limpid {

using namespace ops;
using std::numbers::ln2, std::numbers::pi;

namespace {

using X = const Tensor&;

// Above this, x * x + 1 rounds to x * x in every dtype.
constexpr double kHuge = 1e9;

// The halves of the exponent are applied in turn, since exp(x) overflows before exp(x) / 2 does.
Tensor half_exp(X x) {
  const Tensor root = (x / 2).exp();
  return root / 2 * root;
}

Tensor hyperbolic_sine(X x) {
  return where(x.abs() < 1, (x.expm1() - (-x).expm1()) / 2, half_exp(x) - half_exp(-x));
}

Tensor area_sine(X x) {
  const Tensor size = x.abs(), square = x * x;
  const Tensor moderate = (size + square / ((square + 1).sqrt() + 1)).log1p();
  return where(size > kHuge, size.log() + ln2, moderate).copysign(x);
}

Tensor area_cosine(X x) {
  const Tensor excess = x - 1;
  return where(x > kHuge, x.log() + ln2, (excess + excess.sqrt() * (x + 1).sqrt()).log1p());
}

// The whole part is taken out first, so that a power of the base gives its exponent exactly.
Tensor logarithm(X x, double base) {
  const double unit = std::log(base);
  const double most = std::floor(std::log(detail::info(x.dtype()).largest) / unit) - 2;
  const Tensor whole = (x.log() / unit).round().clamp(-most, most);
  return (x / pow(base, whole)).log() / unit + whole;
}

// 1 - erf(x) would lose the tail. There, this is the trapezoid rule with steps of 1/2 on
// x/pi * the integral of exp(-x^2 - t^2) / (x^2 + t^2), less the error from that function's poles.
Tensor error_complement(X x) {
  const Tensor far = x.clamp(0.5, 30), square = far * far;
  Tensor total = 0.5 / square;
  for (int step = 1; step <= (x.dtype() == kFloat64 ? 12 : 8); ++step) {
    total = total + std::exp(-step * step / 4.0) / (square + step * step / 4.0);
  }
  const Tensor sum = total * far / pi, poles = 2 / (far * (4 * pi)).expm1();
  const Tensor bell = (-square).exp(), tail = sum * bell - poles.masked_fill(far > 6, 0);
  const Tensor near = 1 - x.erf();
  return where(x < 0.5, near, tail);
}

Tensor angle(X y, X x) {
  const Tensor slope = where((x == 0) & (y == 0), 0, where(x.isinf() & y.isinf(), 1, y / x));
  const Tensor acute = slope.abs().atan();
  return where(x.signbit(), pi - acute, acute).copysign(y);
}

Tensor hypotenuse(X x, X y) {
  const Tensor longer = x.abs().maximum(y.abs()), shorter = x.abs().minimum(y.abs());
  const Tensor length = longer * (where(longer == 0, 0, shorter / longer).square() + 1).sqrt();
  return where(x.isinf() | y.isinf(), std::numeric_limits<double>::infinity(), length);
}

}  // namespace

// clang-format off
Tensor Tan::decompose(Operands in) const   { return as_floats([](X x) { return x.sin() / x.cos(); }, in[0]); }
Tensor Asin::decompose(Operands in) const  { return as_floats([](X x) { return (x / ((1 - x) * (1 + x)).sqrt()).atan(); }, in[0]); }
Tensor Acos::decompose(Operands in) const  { return as_floats([](X x) { return ((1 - x) / (1 + x)).sqrt().atan() * 2; }, in[0]); }
Tensor Sinh::decompose(Operands in) const  { return as_floats(hyperbolic_sine, in[0]); }
Tensor Cosh::decompose(Operands in) const  { return as_floats([](X x) { return half_exp(x) + half_exp(-x); }, in[0]); }
Tensor Asinh::decompose(Operands in) const { return as_floats(area_sine, in[0]); }
Tensor Acosh::decompose(Operands in) const { return as_floats(area_cosine, in[0]); }
Tensor Atanh::decompose(Operands in) const { return as_floats([](X x) { return (x.log1p() - (-x).log1p()) / 2; }, in[0]); }
Tensor Exp2::decompose(Operands in) const  { return as_floats([](X x) { return pow(2, x); }, in[0]); }
Tensor Log2::decompose(Operands in) const  { return as_floats([](X x) { return logarithm(x, 2); }, in[0]); }
Tensor Log10::decompose(Operands in) const { return as_floats([](X x) { return logarithm(x, 10); }, in[0]); }
Tensor Erfc::decompose(Operands in) const  { return as_floats(error_complement, in[0]); }
Tensor Atan2::decompose(Operands in) const { return as_floats(angle, in[0], in[1]); }
Tensor Hypot::decompose(Operands in) const { return as_floats(hypotenuse, in[0], in[1]); }
// clang-format on

// No arithmetic shows the sign of a NaN.
Tensor Signbit::decompose(Operands in) const { return (in[0] < 0) | (in[0].reciprocal() < 0); }

// clang-format off
LIMPID_UNARY(tan, Tan)
LIMPID_UNARY(asin, Asin)
LIMPID_UNARY(acos, Acos)
LIMPID_UNARY(atan, Atan)
LIMPID_UNARY(sinh, Sinh)
LIMPID_UNARY(cosh, Cosh)
LIMPID_UNARY(asinh, Asinh)
LIMPID_UNARY(acosh, Acosh)
LIMPID_UNARY(atanh, Atanh)
LIMPID_UNARY(exp2, Exp2)
LIMPID_UNARY(log2, Log2)
LIMPID_UNARY(log10, Log10)
LIMPID_UNARY(erfc, Erfc)
LIMPID_FORMS(atan2, (const Tensor& other), (Atan2{}, self, other))
LIMPID_FORMS(hypot, (const Tensor& other), (Hypot{}, self, other))
// clang-format on

Tensor signbit(const Tensor& self) {
  return with_op_name("signbit", [&] { return call(Signbit{}, self); });
}

void declare_special() {
  declare<Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh, Exp2, Log2, Log10, Erfc, Atan2,
          Hypot, Signbit>();
}

}  // namespace limpid
