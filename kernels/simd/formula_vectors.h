// What a formula computes on when it is transcendental or fused: a Highway vector of floats or
// doubles. What formula_elements.h also has gives the same bits here, but for `pow` and for a NaN's
// sign and payload.
#pragma once

#include "kernels/simd/vector_powers.h"

namespace limpid::kernels::lanes {
namespace {  // Each level must have copies of its own.

namespace hn = hwy::HWY_NAMESPACE;

/// Highway's emulated vectors may lose the sign of a zero when they round.
inline constexpr bool kRoundsNatively = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

template <class Tag>
struct Vector;

// clang-format off
template <class Tag>
struct Mask {
  using V = Vector<Tag>;
  hn::Mask<Tag> value;

  friend HWY_INLINE Mask operator&(Mask a, Mask b) { return {hn::And(a.value, b.value)}; }
  friend HWY_INLINE Mask operator|(Mask a, Mask b) { return {hn::Or(a.value, b.value)}; }
  friend HWY_INLINE Mask operator~(Mask a) { return {hn::Not(a.value)}; }
  friend HWY_INLINE V where(Mask mask, V x, V y) { return hn::IfThenElse(mask.value, x.value, y.value); }
};

template <class Tag>
struct Vector {
  using V = Vector;
  using Lane = hn::TFromD<Tag>;
  hn::Vec<Tag> value;

  HWY_INLINE Vector(hn::Vec<Tag> value) : value(value) {}
  HWY_INLINE Vector(double number) : value(hn::Set(Tag(), static_cast<Lane>(number))) {}

  friend HWY_INLINE V operator-(V x) { return hn::Neg(x.value); }
  friend HWY_INLINE V operator+(V x, V y) { return x.value + y.value; }
  friend HWY_INLINE V operator-(V x, V y) { return x.value - y.value; }
  friend HWY_INLINE V operator*(V x, V y) { return x.value * y.value; }
  friend HWY_INLINE V operator/(V x, V y) { return x.value / y.value; }

  friend HWY_INLINE Mask<Tag> operator==(V x, V y) { return {x.value == y.value}; }
  friend HWY_INLINE Mask<Tag> operator<(V x, V y) { return {x.value < y.value}; }
  friend HWY_INLINE Mask<Tag> operator<=(V x, V y) { return {x.value <= y.value}; }
  friend HWY_INLINE Mask<Tag> operator>(V x, V y) { return y < x; }
  friend HWY_INLINE Mask<Tag> operator>=(V x, V y) { return y <= x; }
  friend HWY_INLINE Mask<Tag> isnan(V x) { return {hn::IsNaN(x.value)}; }

  friend HWY_INLINE V maximum(V x, V y) { return where(isnan(y) | (x < y), y, x); }
  friend HWY_INLINE V minimum(V x, V y) { return where(isnan(y) | (y < x), y, x); }
  friend HWY_INLINE V relu(V x) { return hn::IfThenZeroElse((x < 0).value, x.value); }
  friend HWY_INLINE V abs(V x) { return hn::Abs(x.value); }
  friend HWY_INLINE V floor(V x) { return kRoundsNatively ? hn::Floor(x.value) : simd::each_lane(x.value, simd::Libm{::floor}); }
  friend HWY_INLINE V ceil(V x) { return kRoundsNatively ? hn::Ceil(x.value) : simd::each_lane(x.value, simd::Libm{::ceil}); }
  friend HWY_INLINE V round(V x) { return kRoundsNatively ? hn::Round(x.value) : simd::each_lane(x.value, simd::Libm{::nearbyint}); }
  friend HWY_INLINE V sqrt(V x) { return hn::Sqrt(x.value); }

  friend HWY_INLINE V mul_add(V x, V y, V z) { return hn::MulAdd(x.value, y.value, z.value); }
  friend HWY_INLINE V exp(V x) { return simd::exp(x.value); }
  friend HWY_INLINE V expm1(V x) { return simd::expm1(x.value); }
  friend HWY_INLINE V log(V x) { return simd::log(x.value); }
  friend HWY_INLINE V log1p(V x) { return simd::log1p(x.value); }
  friend HWY_INLINE V sin(V x) { return simd::sin(x.value); }
  friend HWY_INLINE V cos(V x) { return simd::cos(x.value); }
  friend HWY_INLINE V tanh(V x) { return simd::tanh(x.value); }
  friend HWY_INLINE V erf(V x) { return simd::erf(x.value); }
  friend HWY_INLINE V normal_cdf(V x) { return simd::normal_cdf(x.value); }

  friend HWY_INLINE V copysign(V x, V y) { return hn::CopySign(x.value, y.value); }
  friend HWY_INLINE V pow(V x, V y) { return simd::pow(x.value, y.value); }
  friend HWY_INLINE V div_trunc(V x, V y) { return hn::Trunc((x / y).value); }
  friend HWY_INLINE Mask<Tag> rounds_away(V left, V y) { return ((left < 0) & (y > 0)) | ((left > 0) & (y < 0)); }
  friend HWY_INLINE V remainder(V x, V y) {
    const V left = simd::fmod(x.value, y.value);
    return where(rounds_away(left, y), left + y, left);
  }
  friend HWY_INLINE V div_floor(V x, V y) {
    const V left = simd::fmod(x.value, y.value), quotient = x / y;
    const V nearly_whole = (x - left) / y - where(rounds_away(left, y), 1, 0), whole = floor(nearly_whole);
    const V nearest = where(nearly_whole - whole > 0.5, whole + 1, whole);
    return where(y == 0, quotient, where(nearly_whole == 0, copysign(V(0), quotient), nearest));
  }
};
// clang-format on

}  // namespace
}  // namespace limpid::kernels::lanes
