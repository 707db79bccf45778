// Each function here may give NaN for an argument that it does not handle, such as one whose square
// overflows. The C library is asked about those, and about all of them on a target without fused
// multiply-adds.
#include "kernels/pointwise/function_loops.h"

#include "kernels/simd/inner_loop.h"

#include <numbers>

namespace limpid::kernels {
namespace {

namespace hn = simd::hn;
using Tag = hn::ScalableTag<double>;
using V = lanes::Vector<Tag>;

HWY_INLINE V only_where(lanes::Mask<Tag> is_handled, V result) {
  return where(is_handled, result, NAN);
}

// ---- Angles ------------------------------------------------------------------------------------

HWY_INLINE V tangent(V x) { return sin(x) / cos(x); }

// The angle is k pi / 4 + atan(t) or k pi / 4 - atan(t), with |t| <= 1/2.
HWY_INLINE V angle(V y, V x) {
  const auto is_steep = abs(y) > abs(x);
  const V shorter = where(is_steep, abs(x), abs(y)), longer = where(is_steep, abs(y), abs(x));
  const auto is_diagonal = shorter + shorter > longer;
  const V t =
      where(is_diagonal, shorter - longer, shorter) / where(is_diagonal, shorter + longer, longer);
  const V curve = simd::polynomial((t * t).value, -0.33333333333332965, 0.19999999999899948,
                                   -0.1428571427616201, 0.11111110651424826, -0.0909089606564598,
                                   0.0769207141898749, -0.0666378763164558, 0.058581569373343814,
                                   -0.05121424454594599, 0.04184990458294312, -0.027412249822928357,
                                   0.010101927299315928);
  const V octant = where(is_diagonal, 1, 0), acute = where(is_steep, 2 - octant, octant);
  const V k = where(x < 0, 4 - acute, acute), turned = where(is_steep, -t, t);
  const V step = where(x < 0, -turned, turned);
  constexpr double kEighthTurn = std::numbers::pi / 4, kEighthTurnLow = 0x1.1a62633145c07p-55;
  const V rest = step + mul_add(t * t * curve, step, k * kEighthTurnLow);
  return only_where(longer < 0x1p1022, copysign(mul_add(k, kEighthTurn, rest), y));
}

HWY_INLINE V other_side(V x) { return sqrt(mul_add(-x, x, 1)); }
HWY_INLINE V arc_sine(V x) { return angle(x, other_side(x)); }
HWY_INLINE V arc_cosine(V x) { return angle(other_side(x), x); }
HWY_INLINE V arc_tangent(V x) { return angle(x, 1); }

HWY_INLINE V hypotenuse(V x, V y) {
  const V square = mul_add(x, x, y * y);
  return only_where(((square > 0x1p-900) & (square < HUGE_VAL)) | ((x == 0) & (y == 0)),
                    sqrt(square));
}

// ---- Hyperbolic functions ----------------------------------------------------------------------

HWY_INLINE V hyperbolic_sine(V x) {
  const V excess = expm1(abs(x));
  return copysign((excess + excess / (excess + 1)) * 0.5, x);
}

HWY_INLINE V hyperbolic_cosine(V x) {
  const V power = simd::exp_in_range(abs(x).value);
  return only_where(abs(x) < 708, mul_add(power, 0.5, 0.5 / power));
}

HWY_INLINE V area_sine(V x) {
  return copysign(log1p(abs(x) + x * x / (sqrt(mul_add(x, x, 1)) + 1)), x);
}

HWY_INLINE V area_cosine(V x) {
  return only_where((x >= 1) & (x < 0x1p500), log1p(x - 1 + sqrt(mul_add(x, x, -1))));
}

HWY_INLINE V area_tangent(V x) { return copysign(log1p(abs(x) * 2 / (1 - abs(x))) * 0.5, x); }

// ---- Exponentials and logarithms ---------------------------------------------------------------

HWY_INLINE V power_of_two(V x) {
  constexpr double kRounder = simd::Format<hn::Vec<Tag>>::kRounder;
  const V rounded = x + kRounder, r = (x - (rounded - kRounder)) * std::numbers::ln2;
  return only_where(abs(x) < 1021, simd::scale(simd::exp_near_zero(r.value), rounded.value));
}

// log(x) * (high + low), rounded once, so that a power of the base gives exactly its exponent.
HWY_INLINE V scaled_log(V x, V high, V low) {
  const auto product = simd::extended_product(simd::extended_log(x.value), {high.value, low.value});
  return simd::with_log_edges(x.value, product.high + product.low);
}

HWY_INLINE V binary_log(V x) { return scaled_log(x, std::numbers::log2e, 0x1.777d0ffda0d24p-56); }
HWY_INLINE V decimal_log(V x) { return scaled_log(x, std::numbers::log10e, 0x1.95355baaafad3p-57); }

HWY_INLINE V error_complement(V x) {
  const V a = simd::at_most(abs(x).value, 27.5);
  const V ratio = simd::tail_over_bell((a * std::numbers::sqrt2).value);
  const V tail = simd::lifted_bell(a.value, 1) * (ratio + ratio).value;
  return where(x < 0, 2 - tail, tail);
}

// ---- Loops -------------------------------------------------------------------------------------

template <auto kOnVectors, auto kOfLibrary>
struct Function {
  static HWY_INLINE V formula(V x, auto... y) {
    if constexpr (HWY_NATIVE_FMA) {
      const V result = kOnVectors(x, y...);
      if (HWY_LIKELY(hn::AllFalse(Tag(), isnan(result).value))) return result;
      return where(isnan(result), simd::each_lane(x.value, kOfLibrary, y.value...), result);
    } else {
      return simd::each_lane(x.value, kOfLibrary, y.value...);
    }
  }
};

template <V (*kOnVectors)(V), simd::Libm kOfLibrary>
constexpr auto kUnary = simd::VectorLoop<Function<kOnVectors, kOfLibrary>, double,
                                         std::index_sequence<0>, std::index_sequence<>>::run;

template <V (*kOnVectors)(V, V), simd::Libm2 kOfLibrary>
constexpr auto kBinary = simd::VectorLoop<Function<kOnVectors, kOfLibrary>, double,
                                          std::index_sequence<0, 1>, std::index_sequence<>>::run;

template <char kOperator>
HWY_INLINE int combine(int x, int y) {
  return kOperator == '&' ? x & y : kOperator == '|' ? x | y : x ^ y;
}

template <char kOperator>
void on_bytes(void* result, const void* const* inputs, int64_t count, bool are_bools) {
  auto* out = static_cast<std::uint8_t*>(result);
  const auto *x = static_cast<const std::uint8_t*>(inputs[0]),
             *y = static_cast<const std::uint8_t*>(inputs[1]);
  if (are_bools) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = combine<kOperator>(x[i] != 0, y[i] != 0);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = combine<kOperator>(x[i], y[i]);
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
                                        .bitwise_and = on_bytes<'&'>,
                                        .bitwise_or = on_bytes<'|'>,
                                        .bitwise_xor = on_bytes<'^'>};
  return kTable;
}
template const FunctionLoops& FunctionLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
