// Powers and remainders on Highway vectors. They keep what a product loses to rounding, so they are
// for targets with a fused multiply-add. What vector_math.h promises holds here too.
#pragma once

#include "kernels/simd/vector_math.h"

namespace limpid::kernels::simd {

/// The unrounded sum of a number and a far smaller one.
template <Doubles V>
struct Extended {
  V high, low;
};

/// For an `a` that is zero or no smaller than `b`.
template <Doubles V>
HWY_API Extended<V> exact_sum(V a, V b) {
  const V sum = a + b;
  return {sum, (a - sum) + b};
}

template <Doubles V>
HWY_API Extended<V> exact_product(V a, V b) {
  const V product = a * b;
  return {product, hn::MulSub(a, b, product)};
}

template <Doubles V>
HWY_API Extended<V> extended_product(Extended<V> a, Extended<V> b) {
  const Extended<V> product = exact_product(a.high, b.high);
  return {product.high, hn::MulAdd(a.low, b.high, hn::MulAdd(a.high, b.low, product.low))};
}

/// log(x) to about 63 bits, for a positive and finite x.
template <Doubles V>
HWY_API Extended<V> extended_log(V x) {
  // n ln 2 + 2 s + 2/3 s^3 + ..., where s = f / (2 + f).
  V n;
  const V f = split_exponent(x, n);
  const Extended<V> divisor = exact_sum(splat<V>(2), f);
  const V inverse = splat<V>(1) / divisor.high, quotient = f * inverse;
  const V left = hn::NegMulAdd(quotient, divisor.low, hn::NegMulAdd(quotient, divisor.high, f));
  const Extended<V> s{quotient, left * inverse}, square = extended_product(s, s);
  const Extended<V> cube = extended_product(square, s);
  const Extended<V> third = extended_product(cube, {splat<V>(2.0 / 3), splat<V>(0x1p-53 / 3)});
  const V curve = polynomial(square.high, 0.39999999999999974, 0.28571428571446694,
                             0.2222222221721108, 0.18181818905015118, 0.15384554771347098,
                             0.13336390183882527, 0.11673471559879078, 0.11999344639889684);
  const Extended<V> first = exact_sum(n * splat<V>(Format<V>::kLn2High), s.high + s.high);
  const Extended<V> second = exact_sum(first.high, third.high);
  const V lows = hn::MulAdd(s.low, splat<V>(2), third.low) + (first.low + second.low);
  const V rest = hn::MulAdd(n, splat<V>(Format<V>::kLn2Low), lows);
  return exact_sum(second.high, hn::MulAdd((cube.high + cube.low) * square.high, curve, rest));
}

/// a^y for an `a` that is not negative. It is rounded once, so that 10^2 is exactly 100.
template <Doubles V>
HWY_API V power_of_size(V a, V y) {
  using F = Format<V>;
  const Extended<V> logarithm = extended_log(a);
  const Extended<V> exponent = exact_product(y, with_log_edges(a, logarithm.high));
  const V low = hn::IfThenElseZero(hn::Abs(exponent.high) < splat<V>(750),
                                   hn::MulAdd(y, logarithm.low, exponent.low));
  return exp_anywhere(
      exponent.high, [&](V x, V & rounded) __attribute__((always_inline)) {
        rounded = hn::MulAdd(x, splat<V>(kLog2E), splat<V>(F::kRounder));
        const V n = rounded - splat<V>(F::kRounder);
        const auto [r, lost] = exact_sum(hn::NegMulAdd(n, splat<V>(F::kLn2High), x),
                                         hn::NegMulAdd(n, splat<V>(F::kLn2Low), low));
        const Extended<V> line = exact_sum(splat<V>(1), r);
        return line.high + hn::MulAdd(r * r, exp_curve(r), hn::MulAdd(lost, line.high, line.low));
      });
}

/// float64 has the further bits that float32 needs.
template <Floats V>
HWY_API V power_of_size(V a, V y) {
  constexpr hn::ScalableTag<double> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  StoredLanes<V> sizes(a), exponents(y);
  constexpr std::size_t kCount = hn::MaxLanes(hn::DFromV<V>()), kStep = hn::MaxLanes(wide);
#pragma GCC unroll 2
  for (std::size_t i = 0; i < kCount; i += kStep) {
    const auto logarithm = log(hn::PromoteTo(wide, hn::LoadU(narrow, sizes.at + i)));
    const auto exponent = logarithm * hn::PromoteTo(wide, hn::LoadU(narrow, exponents.at + i));
    hn::StoreU(hn::DemoteTo(narrow, exp(exponent)), narrow, sizes.at + i);
  }
  return hn::LoadU(hn::DFromV<V>(), sizes.at);
}

template <Reals V>
HWY_API V pow(V x, V y) {
  const V zero = splat<V>(0), one = splat<V>(1), infinity = splat<V>(HUGE_VAL), a = hn::Abs(x);
  const V size = power_of_size(a, y), half = y * splat<V>(0.5);
  const auto is_whole = hn::Floor(y) == y, is_odd = hn::AndNot(hn::Floor(half) == half, is_whole);
  const auto is_complex = hn::AndNot(is_whole, hn::And(x < zero, a < infinity));
  const auto is_one =
      hn::Or(hn::Or(y == zero, x == one), hn::And(a == one, hn::Abs(y) == infinity));
  const V real = hn::IfThenElse(is_odd, hn::CopySign(size, x), size);
  return hn::IfThenElse(is_one, one, hn::IfThenElse(is_complex, splat<V>(NAN), real));
}

/// Exact, as the C library's is.
template <Reals V>
HWY_API V fmod(V x, V y) {
  const V a = hn::Abs(x), b = hn::Abs(y), times = hn::Floor(a / b);
  // The quotient may have been rounded up to a whole number.
  const V left = hn::NegMulAdd(times, b, a);
  const V result = hn::CopySign(hn::IfThenElse(left < splat<V>(0), left + b, left), x);
  const auto modest = hn::And(times < splat<V>(by_type<V>(0x1p23, 0x1p52)), b < splat<V>(HUGE_VAL));
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), modest))) return result;
  return each_lane(x, Libm2{::fmod}, y);
}

}  // namespace limpid::kernels::simd
