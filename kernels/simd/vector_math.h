// Transcendental functions on Highway vectors of any width: `simd::exp(v)`.
//
// float32 and float64 share each algorithm, and differ in its polynomials and bounds. Both are
// within 2 ULP unless a function says otherwise, and agree with the C library on infinities, NaN,
// signed zeros and subnormals.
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
template <class V> concept Reals = Floats<V> || Doubles<V>;
// clang-format on

// ---- Building blocks ---------------------------------------------------------------------------

template <class V>
HWY_API V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

template <Reals V>
static constexpr double by_type(double for_float32, double for_float64) {
  return Floats<V> ? for_float32 : for_float64;
}

template <class V>
struct StoredLanes {
  HWY_INLINE explicit StoredLanes(V x) { hn::StoreU(x, hn::DFromV<V>(), at); }
  Lane<V> at[hn::MaxLanes(hn::DFromV<V>())];
};

/// Calls `function` with a lane of `x` and the same lane of each of `more`.
template <class V, class Function, class... More>
HWY_API V each_lane(V x, Function function, More... more) {
  const hn::DFromV<V> d;
  return [&](StoredLanes<V> lanes, const auto&... others) {
    for (std::size_t i = 0; i < hn::MaxLanes(d); ++i) {
      lanes.at[i] = function(lanes.at[i], others.at[i]...);
    }
    return hn::LoadU(d, lanes.at);
  }(StoredLanes<V>(x), StoredLanes<V>(more)...);
}

using Libm = double (*)(double);
using Libm2 = double (*)(double, double);

/// a * b + c without rounding the product, even on a processor that has no instruction for it.
template <Reals V>
HWY_API V fused(V a, V b, V c) {
  if constexpr (HWY_NATIVE_FMA) return hn::MulAdd(a, b, c);
  const auto exact = [](double x, double y, double z) {
    return Floats<V> ? x * y + z : ::fma(x, y, z);
  };
  return each_lane(a, exact, b, c);
}

/// lowest + x * (higher[0] + x * (higher[1] + ...))
template <Reals V, class... Higher>
HWY_API V polynomial(V x, double lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat<V>(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat<V>(lowest));
  }
}

template <Reals V>
HWY_API auto bits(V x) {
  return hn::BitCast(hn::RebindToUnsigned<hn::DFromV<V>>(), x);
}

template <Reals V>
HWY_API auto splat_bits(std::uint64_t value) {
  return hn::Set(hn::RebindToUnsigned<hn::DFromV<V>>(),
                 static_cast<hwy::MakeUnsigned<Lane<V>>>(value));
}

template <Reals V, class Bits>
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

template <Reals V>
struct Format {
  /// The bits below the exponent.
  static constexpr int kFraction = Floats<V> ? 23 : 52;
  /// Adding this rounds to a whole number, which can then be read from the lowest bits.
  static constexpr double kRounder = by_type<V>(0x1.8p23, 0x1.8p52);
  /// ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
  static constexpr double kLn2High = by_type<V>(0x1.62e4p-1, 0x1.62e42fefa2p-1);
  static constexpr double kLn2Low = by_type<V>(0x1.7f7d1cp-20, 0x1.9ef35793c7673p-41);
  /// A factor that makes every subnormal number normal, and its exponent.
  static constexpr double kLift = by_type<V>(0x1p32, 0x1p128), kLiftExponent = by_type<V>(32, 128);
  /// e^x is infinite from here on.
  static constexpr double kOverflows = by_type<V>(89, 710);
};

// ---- Exponentials ------------------------------------------------------------------------------
// Each polynomial is fitted to the range that the lines before it establish.

inline constexpr double kLog2E = 1.4426950408889634;

/// Writes x as n ln 2 + r, where |r| <= ln 2 / 2. Returns r, and sets `rounded` to kRounder + n.
template <Reals V>
HWY_API V reduce_by_ln2(V x, V& rounded) {
  using F = Format<V>;
  rounded = hn::MulAdd(x, splat<V>(kLog2E), splat<V>(F::kRounder));
  const V n = rounded - splat<V>(F::kRounder);
  return hn::NegMulAdd(n, splat<V>(F::kLn2Low), hn::NegMulAdd(n, splat<V>(F::kLn2High), x));
}

/// x * 2^n, where `rounded` is kRounder + n and both x and the result are normal.
template <Reals V>
HWY_API V scale(V x, V rounded) {
  return from_bits<V>(bits(x) + hn::ShiftLeft<Format<V>::kFraction>(bits(rounded)));
}

/// e^(k r), for k r as above. For float32, a constant power of two as k costs nothing.
template <Reals V>
HWY_API V exp_near_zero(V r, double k = 1) {
  if constexpr (Floats<V>) {
    const double k2 = k * k, k4 = k2 * k2;
    return polynomial(r, 1, k, 0.49999994F * k2, 0.16666521F * k2 * k, 0.041668266F * k4,
                      0.008368676F * k4 * k, 0.0013820743F * k4 * k2);
  } else {
    return polynomial(r * splat<V>(k), 1, 1, 0.5000000000000013, 0.16666666666666488,
                      0.041666666666511976, 0.00833333333344726, 0.0013888888947727362,
                      0.00019841269607175343, 2.4801489318725226e-05, 2.755749747859694e-06,
                      2.7631478386432645e-07, 2.502799218267834e-08);
  }
}

/// (e^r - 1 - r) / r^2, for r as above.
template <Reals V>
HWY_API V exp_curve(V r) {
  if constexpr (Floats<V>) {
    return polynomial(r, 0.5F, 0.16666666F, 0.041666493F, 0.008333544F, 0.0013932327F,
                      0.00019763333F);
  } else {
    return polynomial(r, 0.5, 0.16666666666666677, 0.04166666666666668, 0.008333333333321428,
                      0.0013888888888877432, 0.00019841269886633755, 2.4801587340667657e-05,
                      2.755724369975914e-06, 2.755725914246846e-07, 2.51092153493155e-08,
                      2.0919526380134854e-09);
  }
}

/// e^x where that is a normal number: for |x| < 87 in float32, and 708 in float64.
template <Reals V>
HWY_API V exp_in_range(V x) {
  V rounded;
  const V r = reduce_by_ln2(x, rounded);
  return scale(exp_near_zero(r), rounded);
}

/// e^x for any x. `reduced(x, rounded)` sets `rounded` as `reduce_by_ln2` does, and returns e^r.
template <Reals V, class Reduced>
HWY_API V exp_anywhere(V x, const Reduced& reduced) {
  using F = Format<V>;
  // Masked scores are common, and a product that underflows is slow, so they never reach one.
  const auto vanishes = x < splat<V>(by_type<V>(-104, -746));
  V rounded;
  const V power = reduced(hn::IfThenZeroElse(vanishes, at_most(x, F::kOverflows)), rounded);
  // In two steps, of which only the second can round, overflow or meet a NaN.
  const auto negative = x < splat<V>(0);
  const V lift = hn::IfThenElse(negative, splat<V>(F::kLiftExponent), splat<V>(-F::kLiftExponent));
  const V result = scale(power, rounded + lift) *
                   hn::IfThenElse(negative, splat<V>(1 / F::kLift), splat<V>(F::kLift));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(vanishes, result));
}

template <Reals V>
HWY_API V exp(V x) {
  const auto is_in_range = hn::Abs(x) < splat<V>(by_type<V>(87, 708));
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), is_in_range))) return exp_in_range(x);
  return exp_anywhere(
      x, [](V y, V & rounded)
             __attribute__((always_inline)) { return exp_near_zero(reduce_by_ln2(y, rounded)); });
}

template <Reals V>
HWY_API V expm1(V x) {
  V rounded;
  const V r =
      reduce_by_ln2(at_least(at_most(x, Format<V>::kOverflows), by_type<V>(-20, -40)), rounded);
  // Half of 2^n (e^r - 1) + (2^n - 1), because 2^n itself may overflow where the result does not.
  const V power = scale(splat<V>(0.5), rounded);
  const V half = hn::MulAdd(hn::MulAdd(r * r, exp_curve(r), r), power, power - splat<V>(0.5));
  return hn::IfThenElse(hn::Abs(x) > splat<V>(by_type<V>(0x1p-26, 0x1p-55)), half + half, x);
}

template <Reals V>
HWY_API V tanh(V x) {
  const V one = splat<V>(1), a = at_most(hn::Abs(x), by_type<V>(10, 20)), s = a * a;
  V odd;
  if constexpr (Floats<V>) {
    odd = polynomial(s, -0.33333284F, 0.13331486F, -0.053743172F, 0.020649709F, -0.0057162F);
  } else {
    odd = polynomial(s, -0.3333333333333285, 0.13333333333261696, -0.05396825393120126,
                     0.02186948757606972, -0.008863221014018948, 0.0035919893245426743,
                     -0.001454959844836894, 0.0005863201152138045, -0.0002285719724205088,
                     7.715357708567929e-05, -1.6077188439402847e-05);
  }
  const V far = one - splat<V>(2) / (exp_in_range(a + a) + one);
  return hn::CopySignToAbs(hn::IfThenElse(a >= splat<V>(0.625), far, hn::MulAdd(odd * s, a, a)), x);
}

template <Reals V>
HWY_API V erf(V x) {
  const V one = splat<V>(1), a = at_most(hn::Abs(x), by_type<V>(4, 6));
  V odd, log_erfc;
  if constexpr (Floats<V>) {
    odd = polynomial(a * a, 0.12837917F, -0.3761263F, 0.11283618F, -0.026855126F, 0.005190734F,
                     -0.00080307614F, 7.920368e-05F);
    log_erfc = polynomial(a - one, -1.8496056F, -2.638963F, -0.8431687F, -0.041279294F,
                          0.0094845295F, -0.0015061275F, 9.6969874e-05F);
  } else {
    odd = polynomial(a * a, 0.12837916709551256, -0.3761263890318347, 0.11283791670943219,
                     -0.026866170643026575, 0.005223977605729017, -0.0008548325919650351,
                     0.00012055293465187195, -1.492471250893426e-05, 1.6447154860430853e-06,
                     -1.6206608295934612e-07, 1.3712628546197462e-08, -7.783071541978582e-10);
    log_erfc = polynomial(a - one, -1.8496055099332485, -2.6389675142347184, -0.8431072563625239,
                          -0.041561097960280645, 0.010033824488686175, -0.001977896871176139,
                          0.00023729886500555288, 2.6344517005401463e-05, -2.729184755103428e-05,
                          9.80005367509778e-06, -2.2618045060587317e-06, 3.007380634309731e-07,
                          6.349972370912506e-09, -1.3391843284556126e-08, 3.1126643874254047e-09,
                          -3.527587962428201e-10, 1.6901063391616435e-11);
  }
  const V far = one - exp_in_range(log_erfc);
  return hn::CopySignToAbs(hn::IfThenElse(a >= one, far, hn::MulAdd(odd, a, a)), x);
}

/// e^(-k a^2) * kLift, for a power of two as k. Rounding the exponent would cost as many ULP as
/// it is large, so it is reduced unrounded.
template <Reals V>
HWY_API V lifted_bell(V a, double k) {
  using F = Format<V>;
  const V offset = splat<V>(F::kRounder + F::kLiftExponent);
  const V rounded = hn::MulAdd(a * a, splat<V>(-k * kLog2E), offset), n = rounded - offset;
  const V r = hn::MulAdd(n, splat<V>(F::kLn2Low / k), fused(a, a, n * splat<V>(F::kLn2High / k)));
  return scale(exp_near_zero(r, -k), rounded);
}

/// The probability that a standard normal variable exceeds a >= 0, over `lifted_bell(a, 0.5)`.
template <Reals V>
HWY_API V tail_over_bell(V a) {
  const auto lowered = [&](auto... terms) __attribute__((always_inline)) {
    return polynomial(a, (terms / Format<V>::kLift)...);
  };
  // No term is negative, so nothing cancels.
  if constexpr (Floats<V>) {
    return lowered(48.45942F, 42.479008F, 17.758915F, 3.9381182F, 0.3989469F) /
           polynomial(a, 96.91884F, 162.2881F, 116.54512F, 45.500492F, 9.872023F, 1.F);
  } else {
    return lowered(0.5, 0.7741541017373328, 0.5929883976680355, 0.28856728765902456,
                   0.09735134027266555, 0.023514618297288882, 0.004066061911314478,
                   0.0004869954694200052, 3.6936820250935425e-05, 1.3711815071816433e-06) /
           polynomial(a, 1.0, 2.3461927642775247, 2.557967778620743, 1.7109627110363825,
                      0.7798665169305232, 0.2540305420470458, 0.06015625005862776,
                      0.010284692619741822, 0.001224153655807705, 9.258687801373711e-05,
                      3.4370423355634067e-06);
  }
}

/// The probability that a standard normal variable is below x. Within 8 ULP however small it gets.
template <Reals V>
HWY_API V normal_cdf(V x) {
  const V a = at_most(hn::Abs(x), by_type<V>(14.5, 39));
  const V tail = lifted_bell(a, 0.5) * tail_over_bell(a);
  return hn::IfThenElse(x < splat<V>(0), tail, splat<V>(1) - tail);
}

// ---- Logarithms --------------------------------------------------------------------------------

/// Writes a positive x as 2^n (1 + f), with 1 + f between sqrt(1/2) and sqrt(2), and returns f.
template <Reals V>
HWY_API V split_exponent(V x, V& n) {
  using F = Format<V>;
  const auto subnormal = x < splat<V>(by_type<V>(0x1p-126, 0x1p-1022));
  const auto lowest = bits(splat<V>(0.70710678118654752)), one = bits(splat<V>(1));
  const auto moved = bits(hn::IfThenElse(subnormal, x * splat<V>(F::kLift), x)) + (one - lowest);
  const V rounded = from_bits<V>(hn::ShiftRight<F::kFraction>(moved) | bits(splat<V>(F::kRounder)));
  constexpr double kBias = F::kRounder + by_type<V>(127, 1023);
  n = rounded - hn::IfThenElse(subnormal, splat<V>(kBias + F::kLiftExponent), splat<V>(kBias));
  return from_bits<V>((moved & splat_bits<V>((1ULL << F::kFraction) - 1)) + lowest) - splat<V>(1);
}

/// `result` where x is positive and finite, and elsewhere the logarithm that the C library gives.
template <Reals V>
HWY_API V with_log_edges(V x, V result) {
  const V zero = splat<V>(0), edge = hn::IfThenElse(x == zero, splat<V>(-HUGE_VAL), splat<V>(NAN));
  return hn::IfThenElse(x > zero, hn::IfThenElse(x < splat<V>(HUGE_VAL), result, x), edge);
}

/// log(1 + f) - f + small, for f as above.
template <Reals V>
HWY_API V log_beyond_linear(V f, V small) {
  if constexpr (Floats<V>) {
    const V curve = polynomial(f, -0.49999988F, 0.33333325F, -0.25001603F, 0.20002007F,
                               -0.16608667F, 0.14180936F, -0.13245289F, 0.12910962F, -0.07624563F);
    return hn::MulAdd(f * f, curve, small);
  } else {  // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    const V s = f / (f + splat<V>(2)), z = s * s;
    const V curve = polynomial(z, 0.6666666666666737, 0.3999999999939863, 0.28571428745551214,
                               0.22222198273544116, 0.1818357906686337, 0.15313687520924074,
                               0.1479948733844746);
    return hn::NegMulAdd(s, hn::NegMulAdd(z, curve, f), small);
  }
}

/// log(x) + small, where `small` is below the last place of 1.
template <Reals V>
HWY_API V log_plus(V x, V small) {
  V n;
  const V f = split_exponent(x, n);
  const V rest = log_beyond_linear(f, hn::MulAdd(n, splat<V>(Format<V>::kLn2Low), small));
  return with_log_edges(x, hn::MulAdd(n, splat<V>(Format<V>::kLn2High), f + rest));
}

template <Reals V>
HWY_API V log(V x) {
  return log_plus(x, splat<V>(0));
}

template <Reals V>
HWY_API V log1p(V x) {
  const V sum = x + splat<V>(1), lost = x - (sum - splat<V>(1));
  return hn::IfThenElse(sum == splat<V>(1), x, log_plus(sum, lost / sum));
}

// ---- Sine and cosine ---------------------------------------------------------------------------

/// sin(x + kQuarters * pi / 2)
template <std::uint32_t kQuarters, Reals V>
HWY_API V sine(V x) {
  const hn::DFromV<V> d;
  const Libm by_library = kQuarters == 0 ? Libm{::sin} : Libm{::cos};
  if constexpr (Doubles<V> && !HWY_NATIVE_FMA) return each_lane(x, by_library);
  // x = n pi / 2 + r, with pi / 2 in three parts.
  const V rounded = hn::MulAdd(x, splat<V>(0.6366197723675814), splat<V>(Format<V>::kRounder));
  const V n = rounded - splat<V>(Format<V>::kRounder);
  V r = fused(n, splat<V>(by_type<V>(-0x1.921fb6p0, -0x1.921fb54442d18p0)), x);
  r = fused(n, splat<V>(by_type<V>(0x1.777a5cp-25, -0x1.1a62633145c07p-54)), r);
  r = fused(n, splat<V>(by_type<V>(0x1.ee59dap-50, 0x1.f1976b7ed8fbcp-110)), r);

  const V s = r * r;
  V odd, even;
  if constexpr (Floats<V>) {
    odd = polynomial(s, -0.16666654F, 0.008332098F, -0.00019506023F);
    even = polynomial(s, 1, -0.5F, 0.041666646F, -0.0013887291F, 2.4428646e-05F);
  } else {
    odd = polynomial(s, -0.1666666666666663, 0.008333333333321945, -0.00019841269829484602,
                     2.755731359108751e-06, -2.505074352845487e-08, 1.589600004619784e-10);
    even =
        polynomial(s, 1, -0.5, 0.041666666666666595, -0.0013888888888873433, 2.4801587289088995e-05,
                   -2.7557314246727625e-07, 2.0875709736423724e-09, -1.1358979878533906e-11);
  }
  const auto quadrant = bits(rounded) + splat_bits<V>(kQuarters);
  const auto is_even = hn::RebindMask(d, hn::TestBit(quadrant, splat_bits<V>(1)));
  const auto sign = hn::ShiftLeft<8 * sizeof(Lane<V>) - 2>(quadrant & splat_bits<V>(2));
  const V size = hn::IfThenElse(is_even, even, hn::MulAdd(odd * s, r, r));
  const V result = from_bits<V>(bits(size) ^ sign);

  // Three parts are too few for a huge angle.
  const auto modest = hn::Abs(x) < splat<V>(by_type<V>(0x1p16, 0x1p36));
  if (HWY_LIKELY(hn::AllTrue(d, modest))) return result;
  return hn::IfThenElse(modest, result, each_lane(x, by_library));
}

template <Reals V>
HWY_API V sin(V x) {
  return hn::IfThenElse(x == splat<V>(0), x, sine<0>(x));
}

template <Reals V>
HWY_API V cos(V x) {
  return sine<1>(x);
}

}  // namespace limpid::kernels::simd
