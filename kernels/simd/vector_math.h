// Transcendental functions on Highway vectors of any width: `simd::exp(v)`.
//
// float32 is computed here, within 2 ULP unless a function says otherwise, and agrees with the C
// library on infinities, NaN, signed zeros and subnormals. float64 goes to the C library.
// A lane's result never depends on the other lanes or on how many there are: where a function has
// a shortcut for vectors of everyday values, its long way gives those values the same bits.
#pragma once

#include <hwy/highway.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace limpid::kernels::simd {

namespace hn = hwy::HWY_NAMESPACE;

template <class V>
using Lane = hn::TFromD<hn::DFromV<V>>;
// clang-format off
template <class V> concept Floats = std::is_same_v<Lane<V>, float>;
template <class V> concept Doubles = std::is_same_v<Lane<V>, double>;
// clang-format on

// ---- Building blocks ---------------------------------------------------------------------------

template <class V>
HWY_API V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

template <class V, class Function>
HWY_API V each_lane(V x, Function function) {
  const hn::DFromV<V> d;
  Lane<V> lanes[hn::MaxLanes(d)];
  hn::StoreU(x, d, lanes);
  for (auto& lane : lanes) lane = function(lane);
  return hn::LoadU(d, lanes);
}

/// a * b + c without rounding the product, even on a processor that has no instruction for it.
template <Floats V>
HWY_API V fused(V a, V b, V c) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulAdd(a, b, c);
  const hn::DFromV<V> d;
  float left[hn::MaxLanes(d)], right[hn::MaxLanes(d)];
  hn::StoreU(a, d, left);
  hn::StoreU(b, d, right);
  return each_lane(c, [&, i = -1](double addend) mutable {
    ++i;
    return static_cast<float>(static_cast<double>(left[i]) * right[i] + addend);
  });
}

/// lowest + x * (higher[0] + x * (higher[1] + ...))
template <Floats V, class... Higher>
HWY_API V polynomial(V x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<V>(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat<V>(lowest));
  }
}

template <Floats V>
HWY_API auto bits(V x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}

template <Floats V>
HWY_API auto splat_bits(std::uint32_t value) {
  return hn::Set(hn::RebindToUnsigned<hn::DFromV<V>>(), value);
}

template <Floats V, class Bits>
HWY_API V from_bits(Bits value) {
  return hn::BitCast(hn::DFromV<V>(), value);
}

/// What Highway's Min and Max do with a NaN depends on the target. These keep it.
inline constexpr std::int64_t kMinKeepsSecondNan = HWY_AVX2 | HWY_AVX3;

template <class V>
HWY_API V at_most(V x, double bound) {
  if constexpr (HWY_TARGET & kMinKeepsSecondNan) return hn::Min(splat<V>(bound), x);
  return hn::IfThenElse(x > splat<V>(bound), splat<V>(bound), x);
}

template <class V>
HWY_API V at_least(V x, double bound) {
  if constexpr (HWY_TARGET & kMinKeepsSecondNan) return hn::Max(splat<V>(bound), x);
  return hn::IfThenElse(x < splat<V>(bound), splat<V>(bound), x);
}

/// Adding this rounds a float to a whole number, which can then be read from its lowest bits.
inline constexpr float kRounder = 0x1.8p23F;
/// ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F, kLn2Low = 0x1.7f7d1cp-20F;

// ---- Exponentials ------------------------------------------------------------------------------
// Each polynomial is a minimax fit on the range that the lines before it establish.

/// Writes x as n ln 2 + r, where |r| <= ln 2 / 2. Returns r, and sets `rounded` to kRounder + n.
template <Floats V>
HWY_API V reduce_by_ln2(V x, V& rounded) {
  rounded = hn::MulAdd(x, splat<V>(1.44269504), splat<V>(kRounder));
  const V n = rounded - splat<V>(kRounder);
  return hn::NegMulAdd(n, splat<V>(kLn2Low), hn::NegMulAdd(n, splat<V>(kLn2High), x));
}

/// x * 2^n, where `rounded` is kRounder + n and both x and the result are normal.
template <Floats V>
HWY_API V scale(V x, V rounded) {
  return from_bits<V>(bits(x) + hn::ShiftLeft<23>(bits(rounded)));
}

/// e^(k r) * 2^n, for k r and `rounded` as above. A constant power of two as k costs nothing.
template <Floats V>
HWY_API V scaled_exp(V r, V rounded, float k = 1) {
  const float k2 = k * k, k4 = k2 * k2;
  return scale(polynomial(r, 1, k, 0.49999994F * k2, 0.16666521F * k2 * k, 0.041668266F * k4,
                          0.008368676F * k4 * k, 0.0013820743F * k4 * k2),
               rounded);
}

/// e^x for |x| < 87, where the result is a normal number.
template <Floats V>
HWY_API V exp_in_range(V x) {
  V rounded;
  const V r = reduce_by_ln2(x, rounded);
  return scaled_exp(r, rounded);
}

template <Floats V>
HWY_API V exp(V x) {
  const hn::DFromV<V> d;
  if (HWY_LIKELY(hn::AllTrue(d, hn::Abs(x) < splat<V>(87)))) return exp_in_range(x);
  // Masked scores are common, and a product that underflows is slow, so they never reach one.
  const auto vanishes = x < splat<V>(-104);
  V rounded;
  const V r = reduce_by_ln2(hn::IfThenZeroElse(vanishes, at_most(x, 89)), rounded);
  // In two steps, of which only the second can round, overflow or meet a NaN.
  const auto negative = x < hn::Zero(d);
  const V partly = scaled_exp(r, rounded + hn::IfThenElse(negative, splat<V>(32), splat<V>(-32)));
  const V result = partly * hn::IfThenElse(negative, splat<V>(0x1p-32), splat<V>(0x1p32));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(vanishes, result));
}

template <Floats V>
HWY_API V expm1(V x) {
  V rounded;
  const V r = reduce_by_ln2(at_least(at_most(x, 89), -20), rounded);
  const V curve =
      polynomial(r, 0.5F, 0.16666666F, 0.041666493F, 0.008333544F, 0.0013932327F, 0.00019763333F);
  // Half of 2^n (e^r - 1) + (2^n - 1), because 2^n itself may overflow where the result does not.
  const V power = scale(splat<V>(0.5), rounded);
  const V half = hn::MulAdd(hn::MulAdd(r * r, curve, r), power, power - splat<V>(0.5));
  return hn::IfThenElse(hn::Abs(x) > splat<V>(0x1p-26), half + half, x);
}

template <Floats V>
HWY_API V tanh(V x) {
  const V one = splat<V>(1), a = at_most(hn::Abs(x), 10), s = a * a;
  const V odd = polynomial(s, -0.33333284F, 0.13331486F, -0.053743172F, 0.020649709F, -0.0057162F);
  const V far = one - splat<V>(2) / (exp_in_range(a + a) + one);
  return hn::CopySignToAbs(hn::IfThenElse(a >= splat<V>(0.625), far, hn::MulAdd(odd * s, a, a)), x);
}

template <Floats V>
HWY_API V erf(V x) {
  const V one = splat<V>(1), a = at_most(hn::Abs(x), 4);
  const V odd = polynomial(a * a, 0.12837917F, -0.3761263F, 0.11283618F, -0.026855126F,
                           0.005190734F, -0.00080307614F, 7.920368e-05F);
  const V log_erfc = polynomial(a - one, -1.8496056F, -2.638963F, -0.8431687F, -0.041279294F,
                                0.0094845295F, -0.0015061275F, 9.6969874e-05F);
  const V far = one - exp_in_range(log_erfc);
  return hn::CopySignToAbs(hn::IfThenElse(a >= one, far, hn::MulAdd(odd, a, a)), x);
}

/// The probability that a standard normal variable is below x. Within 8 ULP however small it gets.
template <Floats V>
HWY_API V normal_cdf(V x) {
  const V a = at_most(hn::Abs(x), 14.5);
  const auto lowered = [&](auto... terms) __attribute__((always_inline)) {
    return polynomial(a, (terms * 0x1p-32F)...);
  };
  // No term is negative, so nothing cancels.
  const V ratio = lowered(48.45942F, 42.479008F, 17.758915F, 3.9381182F, 0.3989469F) /
                  polynomial(a, 96.91884F, 162.2881F, 116.54512F, 45.500492F, 9.872023F, 1.F);
  // Times e^(-a^2 / 2). Rounding that exponent would cost up to 64 ULP, so it is reduced unrounded,
  // and the power is raised by 2^32 to keep it normal.
  const V offset = splat<V>(kRounder + 32);
  const V rounded = hn::MulAdd(a * a, splat<V>(-0.72134752), offset), n = rounded - offset;
  const V r = hn::MulAdd(n, splat<V>(2 * kLn2Low), fused(a, a, n * splat<V>(2 * kLn2High)));
  const V tail = scaled_exp(r, rounded, -0.5F) * ratio;
  return hn::IfThenElse(x < splat<V>(0), tail, splat<V>(1) - tail);
}

// ---- Logarithms --------------------------------------------------------------------------------

/// log(x) + small, where `small` is below the last place of 1.
template <Floats V>
HWY_API V log_plus(V x, V small) {
  const hn::DFromV<V> d;
  // x = 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
  const auto subnormal = x < splat<V>(0x1p-126);
  const auto lowest = splat_bits<V>(0x3F3504F3);
  const auto above = bits(hn::IfThenElse(subnormal, x * splat<V>(0x1p24), x)) - lowest;
  const V f = from_bits<V>((above & splat_bits<V>(0x7FFFFF)) + lowest) - splat<V>(1);
  const auto exponent = hn::ShiftRight<23>(hn::BitCast(hn::RebindToSigned<decltype(d)>(), above));
  const V n = hn::ConvertTo(d, exponent) - hn::IfThenElseZero(subnormal, splat<V>(24));

  const V curve = polynomial(f, -0.49999988F, 0.33333325F, -0.25001603F, 0.20002007F, -0.16608667F,
                             0.14180936F, -0.13245289F, 0.12910962F, -0.07624563F);
  const V rest = hn::MulAdd(f * f, curve, hn::MulAdd(n, splat<V>(kLn2Low), small));
  const V result = hn::MulAdd(n, splat<V>(kLn2High), f + rest);

  const V edge = hn::IfThenElse(x == hn::Zero(d), splat<V>(-HUGE_VAL), splat<V>(NAN));
  return hn::IfThenElse(x > hn::Zero(d), hn::IfThenElse(x < splat<V>(HUGE_VAL), result, x), edge);
}

template <Floats V>
HWY_API V log(V x) {
  return log_plus(x, splat<V>(0));
}

template <Floats V>
HWY_API V log1p(V x) {
  const V sum = x + splat<V>(1), lost = x - (sum - splat<V>(1));
  return hn::IfThenElse(sum == splat<V>(1), x, log_plus(sum, lost / sum));
}

// ---- Sine and cosine ---------------------------------------------------------------------------

/// sin(x + kQuarters * pi / 2)
template <std::uint32_t kQuarters, Floats V>
HWY_API V sine(V x) {
  const hn::DFromV<V> d;
  // x = n pi / 2 + r, with pi / 2 in three parts.
  const V rounded = hn::MulAdd(x, splat<V>(0.636619772), splat<V>(kRounder));
  const V n = rounded - splat<V>(kRounder);
  V r = fused(n, splat<V>(-0x1.921fb6p0), x);
  r = fused(n, splat<V>(0x1.ee59dap-50), fused(n, splat<V>(0x1.777a5cp-25), r));

  const V s = r * r;
  const V odd = hn::MulAdd(polynomial(s, -0.16666654F, 0.008332098F, -0.00019506023F) * s, r, r);
  const V even = polynomial(s, 1, -0.5F, 0.041666646F, -0.0013887291F, 2.4428646e-05F);
  const auto quadrant = bits(rounded) + splat_bits<V>(kQuarters);
  const auto is_even = hn::RebindMask(d, hn::TestBit(quadrant, splat_bits<V>(1)));
  const auto sign = hn::ShiftLeft<30>(quadrant & splat_bits<V>(2));
  const V result = from_bits<V>(bits(hn::IfThenElse(is_even, even, odd)) ^ sign);

  // Three parts are too few for a huge angle.
  const auto modest = hn::Abs(x) < splat<V>(65536);
  if (HWY_LIKELY(hn::AllTrue(d, modest))) return result;
  return hn::IfThenElse(modest, result, each_lane(x, kQuarters == 0 ? ::sinf : ::cosf));
}

template <Floats V>
HWY_API V sin(V x) {
  return hn::IfThenElse(x == splat<V>(0), x, sine<0>(x));
}

template <Floats V>
HWY_API V cos(V x) {
  return sine<1>(x);
}

// ---- float64 -----------------------------------------------------------------------------------

using Libm = double (*)(double);

// clang-format off
template <Doubles V> HWY_API V exp(V x) { return each_lane(x, Libm{::exp}); }
template <Doubles V> HWY_API V expm1(V x) { return each_lane(x, Libm{::expm1}); }
template <Doubles V> HWY_API V tanh(V x) { return each_lane(x, Libm{::tanh}); }
template <Doubles V> HWY_API V erf(V x) { return each_lane(x, Libm{::erf}); }
template <Doubles V> HWY_API V log(V x) { return each_lane(x, Libm{::log}); }
template <Doubles V> HWY_API V log1p(V x) { return each_lane(x, Libm{::log1p}); }
template <Doubles V> HWY_API V sin(V x) { return each_lane(x, Libm{::sin}); }
template <Doubles V> HWY_API V cos(V x) { return each_lane(x, Libm{::cos}); }
// clang-format on

template <Doubles V>
HWY_API V normal_cdf(V x) {
  return each_lane(x * splat<V>(-0.70710678118654752), Libm{::erfc}) * splat<V>(0.5);
}

}  // namespace limpid::kernels::simd
