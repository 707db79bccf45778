// The derivatives of the operators of special.h and gamma.h.
#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/gamma.h>
#include <limpid/ops/special.h>
#include "ops/precision.h"

#include <numbers>

namespace limpid::autograd {
namespace {

using namespace ops;
using std::numbers::inv_sqrtpi, std::numbers::ln10, std::numbers::ln2, std::numbers::sqrt2;

// Nothing cancels in this form near 1 and -1.
Tensor one_less_square(const Tensor& x) { return (1 - x) * (1 + x); }

// The gradient times `side`, over the square of the point's distance from the origin; there it is
// 0.
Tensor turning(const SavedCall& b, const Tensor& side) {
  const Tensor distance = b.in(0).hypot(b.in(1)), divisor = where(distance == 0, 1, distance);
  return b.grad() * (side / divisor / divisor);
}

}  // namespace

// clang-format off
void install_special() {
  derive<Tan>({{out(0), [](auto& b) { return b.grad() * (b.out().square() + 1); }}});
  derive<Asin>({{in(0), [](auto& b) { return b.grad() * one_less_square(b.in(0)).rsqrt(); }}});
  derive<Acos>({{in(0), [](auto& b) { return -b.grad() * one_less_square(b.in(0)).rsqrt(); }}});
  derive<Atan>({{in(0), [](auto& b) { return b.grad() / (precise(b.in(0)).square() + 1); }}});
  derive<Sinh>({{in(0), [](auto& b) { return b.grad() * b.in(0).cosh(); }}});
  derive<Cosh>({{in(0), [](auto& b) { return b.grad() * b.in(0).sinh(); }}});
  derive<Asinh>({{in(0), [](auto& b) { return b.grad() * (precise(b.in(0)).square() + 1).rsqrt(); }}});
  derive<Acosh>({{in(0), [](auto& b) { return b.grad() * (b.in(0) - 1).rsqrt() * (b.in(0) + 1).rsqrt(); }}});
  derive<Atanh>({{in(0), [](auto& b) { return b.grad() / one_less_square(b.in(0)); }}});
  derive<Exp2>({{out(0), [](auto& b) { return b.grad() * b.out() * ln2; }}});
  derive<Log2>({{in(0), [](auto& b) { return b.grad() / (b.in(0) * ln2); }}});
  derive<Log10>({{in(0), [](auto& b) { return b.grad() / (b.in(0) * ln10); }}});
  derive<Erfc>({{in(0), [](auto& b) { return b.grad() * ((-b.in(0).square()).exp() * (-2 * inv_sqrtpi)); }}});
  derive<Atan2>({{in(0) | in(1), [](auto& b) { return turning(b, b.in(1)); }},
                 {in(0) | in(1), [](auto& b) { return -turning(b, b.in(0)); }}});
  derive<Hypot>({{in(0) | out(0), [](auto& b) { return b.grad() * (b.in(0) / b.out()); }},
                 {in(1) | out(0), [](auto& b) { return b.grad() * (b.in(1) / b.out()); }}});
}

void install_gamma() {
  derive<Lgamma>({{in(0), [](auto& b) { return b.grad() * b.in(0).digamma(); }}});
  derive<Polygamma>({{in(0), [](auto& b) { return b.grad() * b.in(0).polygamma(b.op.n + 1); }}});
  derive<Erfinv>({{out(0), [](auto& b) { return b.grad() * b.out().square().exp() / (2 * inv_sqrtpi); }}});
  derive<Ndtri>({{out(0), [](auto& b) { return b.grad() * (b.out().square() / 2).exp() * (sqrt2 / inv_sqrtpi); }}});
}
// clang-format on

}  // namespace limpid::autograd
