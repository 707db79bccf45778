// Each function here may give NaN for an argument that it does not handle, such as one whose square
// overflows. The C library is asked about those, and about all of them on a target without fused
// multiply-adds.
#include "kernels/pointwise/function_loops.h"

#include "kernels/simd/inner_loop.h"

#include <numbers>

namespace limpid::kernels {
namespace {

namespace hn = simd::hn;

template <class V>
constexpr double by_type(double for_float32, double for_float64) {
  return simd::by_type<decltype(V::value)>(for_float32, for_float64);
}

HWY_INLINE auto only_where(auto is_handled, auto result) { return where(is_handled, result, NAN); }

// ---- Angles ------------------------------------------------------------------------------------

constexpr auto tangent = [](auto x) { return sin(x) / cos(x); };

// (atan(t) / t - 1) / s, for s = t^2 <= 1/4.
template <class V>
HWY_INLINE V atan_curve(V s) {
  if constexpr (simd::Floats<V>) {
    return simd::polynomial(s, -0.3333323F, 0.1999411F, -0.1417373F, 0.101542935F, -0.05123633F);
  } else {
    return simd::polynomial(s, -0.33333333333332965, 0.19999999999899948, -0.1428571427616201,
                            0.11111110651424826, -0.0909089606564598, 0.0769207141898749,
                            -0.0666378763164558, 0.058581569373343814, -0.05121424454594599,
                            0.04184990458294312, -0.027412249822928357, 0.010101927299315928);
  }
}

// The angle is k pi / 4 + atan(t) or k pi / 4 - atan(t), with |t| <= 1/2.
constexpr auto angle = []<class V>(V y, V x) {
  const auto is_steep = abs(y) > abs(x);
  const V shorter = where(is_steep, abs(x), abs(y)), longer = where(is_steep, abs(y), abs(x));
  const auto is_diagonal = shorter + shorter > longer;
  const V t =
      where(is_diagonal, shorter - longer, shorter) / where(is_diagonal, shorter + longer, longer);
  const V octant = where(is_diagonal, 1, 0), acute = where(is_steep, 2 - octant, octant);
  const V k = where(x < 0, 4 - acute, acute), turned = where(is_steep, -t, t);
  const V step = where(x < 0, -turned, turned), s = t * t;
  const V low = k * by_type<V>(-0x1.777a5cp-26, 0x1.1a62633145c07p-55);  // What pi / 4 rounds off.
  const V rest = step + mul_add(s * atan_curve(s.value), step, low);
  return only_where(longer < by_type<V>(0x1p126, 0x1p1022),
                    copysign(mul_add(k, std::numbers::pi / 4, rest), y));
};

constexpr auto arc_sine = [](auto x) { return angle(x, sqrt(mul_add(-x, x, 1))); };
constexpr auto arc_cosine = [](auto x) { return angle(sqrt(mul_add(-x, x, 1)), x); };
constexpr auto arc_tangent = []<class V>(V x) { return angle(x, V(1)); };

constexpr auto hypotenuse = []<class V>(V x, V y) {
  const V square = mul_add(x, x, y * y);
  const auto is_modest = (square > by_type<V>(0x1p-90, 0x1p-900)) & (square < HUGE_VAL);
  return only_where(is_modest | ((x == 0) & (y == 0)), sqrt(square));
};

// ---- Hyperbolic functions ----------------------------------------------------------------------

constexpr auto hyperbolic_sine = [](auto x) {
  const auto excess = expm1(abs(x));
  return copysign((excess + excess / (excess + 1)) * 0.5, x);
};

constexpr auto hyperbolic_cosine = []<class V>(V x) {
  const V power = simd::exp_in_range(abs(x).value);
  return only_where(abs(x) < by_type<V>(87, 708), mul_add(power, 0.5, 0.5 / power));
};

constexpr auto area_sine = [](auto x) {
  return copysign(log1p(abs(x) + x * x / (sqrt(mul_add(x, x, 1)) + 1)), x);
};

constexpr auto area_cosine = []<class V>(V x) {
  return only_where((x >= 1) & (x < by_type<V>(0x1p60, 0x1p500)),
                    log1p(x - 1 + sqrt(mul_add(x, x, -1))));
};

constexpr auto area_tangent = [](auto x) {
  return copysign(log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x);
};

// ---- Exponentials and logarithms ---------------------------------------------------------------

constexpr auto power_of_two = []<class V>(V x) {
  constexpr double kRounder = simd::Format<decltype(V::value)>::kRounder;
  const V rounded = x + kRounder, r = (x - (rounded - kRounder)) * std::numbers::ln2;
  return only_where(abs(x) < by_type<V>(125, 1021),
                    V(simd::scale(simd::exp_near_zero(r.value), rounded.value)));
};

// The logarithm to a base, given that of e and, in two parts, that of 2. The exponent's share is
// rounded only at the end, so that a power of the base gives exactly a whole number.
template <class V>
HWY_INLINE V scaled_log(V x, double of_e, double of_two, double of_two_low) {
  decltype(V::value) exponent;
  const V f = simd::split_exponent(x.value, exponent), n = exponent;
  const V rest = mul_add(
      f, of_e, mul_add(V(simd::log_beyond_linear(f.value, V(0).value)), of_e, n * of_two_low));
  return simd::with_log_edges(x.value, mul_add(n, of_two, rest).value);
}

constexpr auto binary_log = [](auto x) { return scaled_log(x, std::numbers::log2e, 1, 0); };
constexpr auto decimal_log = []<class V>(V x) {
  return scaled_log(x, std::numbers::log10e, 0x1.34413509f79ffp-2,
                    by_type<V>(-0x1.ec10cp-27, -0x1.9dc1da994fd21p-59));
};

constexpr auto error_complement = []<class V>(V x) {
  const V a = simd::at_most(abs(x).value, by_type<V>(10.25, 27.5));
  const V ratio = simd::tail_over_bell((a * std::numbers::sqrt2).value);
  const V tail = simd::lifted_bell(a.value, 1) * (ratio + ratio).value;
  return where(x < 0, 2 - tail, tail);
};

// ---- Loops -------------------------------------------------------------------------------------

template <const auto& kOnVectors, auto kOfLibrary>
struct Function {
  template <class Tag>
  static HWY_INLINE lanes::Vector<Tag> formula(lanes::Vector<Tag> x, auto... y) {
    if constexpr (HWY_NATIVE_FMA) {
      const auto result = kOnVectors(x, y...);
      if (HWY_LIKELY(hn::AllFalse(Tag(), isnan(result).value))) return result;
      return where(isnan(result), simd::each_lane(x.value, kOfLibrary, y.value...), result);
    } else {
      return simd::each_lane(x.value, kOfLibrary, y.value...);
    }
  }
};

// Halley's method triples the digits of Winitzki's estimate, which has nearly three. The
// decomposition in ops/pointwise/gamma.cpp is the same method in operators, for devices.
struct InverseErf {
  using Erfc = Function<error_complement, static_cast<simd::Libm>(::erfc)>;

  template <class Tag>
  static HWY_INLINE lanes::Vector<Tag> formula(lanes::Vector<Tag> given) {
    using V = lanes::Vector<Tag>;
    constexpr double kFit = 0.147, kSlope = 2 * std::numbers::inv_sqrtpi;
    const V y = abs(given), rest = 1 - y, log_term = log(rest * (1 + y));
    const V middle = log_term * 0.5 + 2 / (std::numbers::pi * kFit);
    V x = where(y < 0.0625, y / kSlope, sqrt(sqrt(middle * middle - log_term / kFit) - middle));
    for (int step = 0; step < by_type<V>(1, 3); ++step) {
      const V excess = where(y < 0.75, erf(x) - y, rest - Erfc::formula(x));
      const V slope = exp(-(x * x)) * kSlope;
      x = x - excess / mul_add(x, excess, slope);
    }
    return copysign(where(rest == 0, HUGE_VAL, x), given);
  }
};

template <class F, std::size_t... kInput>
constexpr FunctionLoops::OnReals kLoops{
    simd::VectorLoop<F, float, std::index_sequence<kInput...>, std::index_sequence<>>::run,
    simd::VectorLoop<F, double, std::index_sequence<kInput...>, std::index_sequence<>>::run};

template <const auto& kOnVectors, simd::Libm kOfLibrary>
constexpr auto kUnary = kLoops<Function<kOnVectors, kOfLibrary>, 0>;

template <const auto& kOnVectors, simd::Libm2 kOfLibrary>
constexpr auto kBinary = kLoops<Function<kOnVectors, kOfLibrary>, 0, 1>;

template <char kOperator>
void on_bytes(void* result, const void* const* inputs, int64_t count, bool are_bools) {
  auto* out = static_cast<std::uint8_t*>(result);
  const auto *x = static_cast<const std::uint8_t*>(inputs[0]),
             *y = static_cast<const std::uint8_t*>(inputs[1]);
  const std::uint8_t most = are_bools ? 1 : 255;  // Any byte but 0 is true.
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const std::uint8_t first = HWY_MIN(x[i], most), second = HWY_MIN(y[i], most);
    out[i] = kOperator == '&' ? first & second : kOperator == '|' ? first | second : first ^ second;
  }
}

}  // namespace

template <Level>
const FunctionLoops& FunctionLoops::at() {
  static constexpr FunctionLoops kTable{.tan = kUnary<tangent, ::tan>,
                                        .asin = kUnary<arc_sine, ::asin>,
                                        .acos = kUnary<arc_cosine, ::acos>,
                                        .atan = kUnary<arc_tangent, ::atan>,
                                        .atan2 = kBinary<angle, ::atan2>,
                                        .sinh = kUnary<hyperbolic_sine, ::sinh>,
                                        .cosh = kUnary<hyperbolic_cosine, ::cosh>,
                                        .asinh = kUnary<area_sine, ::asinh>,
                                        .acosh = kUnary<area_cosine, ::acosh>,
                                        .atanh = kUnary<area_tangent, ::atanh>,
                                        .exp2 = kUnary<power_of_two, ::exp2>,
                                        .log2 = kUnary<binary_log, ::log2>,
                                        .log10 = kUnary<decimal_log, ::log10>,
                                        .erfc = kUnary<error_complement, ::erfc>,
                                        .hypot = kBinary<hypotenuse, ::hypot>,
                                        .erfinv = kLoops<InverseErf, 0>,
                                        .bitwise_and = on_bytes<'&'>,
                                        .bitwise_or = on_bytes<'|'>,
                                        .bitwise_xor = on_bytes<'^'>};
  return kTable;
}
template const FunctionLoops& FunctionLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
