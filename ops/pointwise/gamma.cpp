// The operators of gamma.h, and the other functions that probability distributions need.
#include <limpid/ops/gamma.h>

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/function_forms.h"
#include "ops/pointwise/promotion.h"

#include <cmath>
#include <numbers>

namespace limpid {

using namespace ops;
using std::numbers::inv_sqrtpi, std::numbers::pi, std::numbers::sqrt2;

namespace {

using X = const Tensor&;
/// The coefficients, from that of the 0th power.
using Polynomial = std::vector<double>;

Tensor evaluate(const Polynomial& polynomial, X x) {
  Tensor sum = x * polynomial.back();
  for (std::size_t i = polynomial.size() - 2; i > 0; --i) sum = (sum + polynomial[i]) * x;
  return sum + polynomial[0];
}

double factorial(int64_t n) { return std::tgamma(static_cast<double>(n) + 1); }

// Stirling's series is good to float64's rounding from here on. A smaller number is brought there
// by gamma(x + 1) = x gamma(x), and a negative one is first reflected to 1 - x.
constexpr int kShift = 10;

// The part of that series that has the Bernoulli numbers, for derivative n + 1 of lgamma.
Tensor stirling_tail(X inverse, int64_t n) {
  constexpr double kBernoulli[]{1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6};
  Polynomial series;
  for (int64_t order = 2; const double number : kBernoulli) {
    series.push_back(number * factorial(order + n - 1) / factorial(order));
    order += 2;
  }
  return evaluate(series, inverse.square()) * inverse.pow(n + 2);
}

// pi x, less the nearest multiple of pi.
Tensor phase(X x) { return (x - x.round()) * pi; }

Tensor log_gamma(X x) {
  const Tensor z = where(x < 0, 1 - x, x), far = z + kShift;
  Tensor sum = (far - 0.5) * (far.log() - 1) + (std::log(2 * pi) / 2 - 0.5) +
               stirling_tail(far.reciprocal(), -1);
  for (int k = kShift; k-- > 0;) sum = sum - (z + k).log();
  const Tensor reflected = std::log(pi) - phase(x).sin().abs().log() - sum;
  return where(x.isinf(), INFINITY, where(x < 0, reflected, sum))
      .masked_fill((x == 1) | (x == 2), 0);
}

// Derivative n of pi cot(pi x), as a polynomial in cot(pi x), whose own is -pi (1 + cot^2).
Polynomial cotangent_derivative(int64_t n) {
  Polynomial polynomial{0, pi};
  for (; n > 0; --n) {
    Polynomial next(polynomial.size() + 1);
    for (std::size_t i = 1; i < polynomial.size(); ++i) {
      for (const std::size_t power : {i - 1, i + 1}) next[power] -= pi * i * polynomial[i];
    }
    polynomial = next;
  }
  return polynomial;
}

Tensor log_gamma_derivative(X x, int64_t n) {
  const Tensor z = where(x < 0, 1 - x, x), far = z + kShift, inverse = far.reciprocal();
  Tensor powers = inverse.pow(n + 1) / 2;
  for (int k = kShift; k-- > 0;) powers = powers + (k > 0 ? z + k : z).reciprocal().pow(n + 1);
  const Tensor sum = stirling_tail(inverse, n) + powers * factorial(n) +
                     (n > 0 ? inverse.pow(n) * factorial(n - 1) : -far.log());
  Tensor reflected = -sum - evaluate(cotangent_derivative(n), phase(x).tan().reciprocal());
  if (n == 0) reflected = where(x == x.round(), NAN, reflected);
  return where(x < 0, reflected, n % 2 == 0 ? -sum : sum);
}

// The x with erf(x) = y >= 0. `rest` is 1 - y, which the caller may know to more digits. Halley's
// method refines Winitzki's estimate.
Tensor inverse_erf(X y, X rest) {
  constexpr double kFit = 0.147;
  const Tensor log = (rest * (1 + y)).log(), middle = log / 2 + 2 / (pi * kFit);
  Tensor x = ((middle.square() - log / kFit).sqrt() - middle).abs().sqrt();
  for (int i = 0; i < 4; ++i) {
    const Tensor excess = where(y < 0.5, x.erf() - y, rest - x.erfc());
    const Tensor newton = excess / ((-x.square()).exp() * (2 * inv_sqrtpi));
    x = x - newton / (1 + x * newton);
  }
  return where(rest == 0, INFINITY, where(y == 0, y, x));
}

Tensor normal_quantile(X p) {
  const Tensor y = 2 * p - 1;
  return inverse_erf(y.abs(), 2 * p.minimum(1 - p)).copysign(y) * sqrt2;
}

// Far below 0, erfc underflows, and its asymptotic series takes over. Each branch gets only numbers
// that suit it, lest a gradient be NaN.
Tensor log_normal_share(X x) {
  constexpr double kFar = -10;
  Polynomial series{1};
  for (int k = 0; k < 14; ++k) series.push_back(series.back() * -(2 * k + 1));
  const Tensor is_far = x<kFar, is_upper = x> 0, far = where(is_far, x, kFar);
  const Tensor asymptote = (evaluate(series, far.square().reciprocal()) / -far).log() -
                           (far.square() + std::log(2 * pi)) / 2;
  const Tensor tail = special_ndtr(where(is_upper, -x, x));
  return where(is_upper, (-tail).log1p(),
               where(is_far, asymptote, where(is_far | is_upper, 1, tail).log()));
}

}  // namespace

Spec Polygamma::shape(Operands in) const {
  constexpr int64_t kHighest = 100;  // Not far beyond, the factorials overflow.
  require(n >= 0 && n <= kHighest, "expected n from 0 to {}, got {}", kHighest, n);
  return Lgamma{}.shape(in);
}

// The series misses the two zeros by a rounding.
Tensor Lgamma::decompose(Operands in) const {
  const auto formula = [](X x) {
    const Tensor is_zero = (x - 1.5).abs() == 0.5;
    return log_gamma(x).masked_fill(is_zero, 0);
  };
  return as_floats(formula, in[0]);
}
Tensor Polygamma::decompose(Operands in) const {
  return as_floats([&](X x) { return log_gamma_derivative(x, n); }, in[0]);
}
Tensor Erfinv::decompose(Operands in) const {
  return as_floats([](X y) { return inverse_erf(y.abs(), 1 - y.abs()).copysign(y); }, in[0]);
}
Tensor Ndtri::decompose(Operands in) const { return as_floats(normal_quantile, in[0]); }

// clang-format off
LIMPID_FRESH(lgamma, (), (Lgamma{}, self))
LIMPID_IN_PLACE(lgamma, (), (Lgamma{}, self))
LIMPID_FRESH(digamma, (), (Polygamma{0}, self))
LIMPID_IN_PLACE(digamma, (), (Polygamma{0}, self))
LIMPID_IN_PLACE(polygamma, (int64_t n), (Polygamma{n}, self))
LIMPID_FRESH(erfinv, (), (Erfinv{}, self))
LIMPID_IN_PLACE(erfinv, (), (Erfinv{}, self))
// clang-format on

Tensor polygamma(int64_t n, const Tensor& self) { return call(Polygamma{n}, self); }
Tensor Tensor::polygamma(int64_t n) const { return call(Polygamma{n}, *this); }
Tensor special_ndtri(const Tensor& self) { return call(Ndtri{}, self); }

Tensor mvlgamma(const Tensor& self, int64_t p) {
  return with_op_name("mvlgamma", [&] {
    require(p >= 1, "expected at least 1 dimension, got {}", p);
    const auto formula = [p](X x) {
      return (x.unsqueeze(-1) - arange(p, x.options()) / 2).lgamma().sum(-1) +
             std::log(pi) / 4 * p * (p - 1);
    };
    return as_floats(formula, self);
  });
}

Tensor special_ndtr(const Tensor& self) {
  return with_op_name("special_ndtr",
                      [&] { return as_floats([](X x) { return (x / -sqrt2).erfc() / 2; }, self); });
}

Tensor special_log_ndtr(const Tensor& self) {
  return with_op_name("special_log_ndtr", [&] { return as_floats(log_normal_share, self); });
}

Tensor special_entr(const Tensor& self) {
  return with_op_name("special_entr", [&] {
    return as_floats([](X x) { return where(x < 0, -INFINITY, -xlogy(x, x.abs())); }, self);
  });
}

Tensor special_xlog1py(const Tensor& self, const Tensor& other) {
  return with_op_name("special_xlog1py", [&] {
    const auto formula = [](X x, X y) {
      return x * where((x == 0) & ((y <= -1) | y.isinf()), 0, y).log1p();
    };
    return as_floats(formula, self, other);
  });
}

void declare_gamma() {
  declare<Lgamma, Polygamma, Erfinv, Ndtri>();
  declare_composite("digamma(Tensor self) -> Tensor | inplace", digamma);
  declare_composite("mvlgamma(Tensor self, int p) -> Tensor | inplace", mvlgamma);
  declare_composite("special_ndtr(Tensor self) -> Tensor", special_ndtr);
  declare_composite("special_log_ndtr(Tensor self) -> Tensor", special_log_ndtr);
  declare_composite("special_entr(Tensor self) -> Tensor", special_entr);
  declare_composite("special_xlog1py(Tensor self, Tensor other) -> Tensor", special_xlog1py);
}

}  // namespace limpid
