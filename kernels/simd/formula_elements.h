// What a formula computes on in a loop that the compiler vectorises: one element of any dtype.
// Integers wrap around, and nothing traps.
#pragma once

#include <cmath>
#include <type_traits>

namespace limpid::kernels::elements {
namespace {  // Each level must have copies of its own.

// At least as wide as an int, to which C++ would otherwise promote it.
template <class T>
auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<decltype(+x)>>(x);
  } else {
    return x;
  }
}

// clang-format off
template <class T> T plus(T x, T y) { return static_cast<T>(wrapping(x) + wrapping(y)); }
template <class T> T minus(T x, T y) { return static_cast<T>(wrapping(x) - wrapping(y)); }
template <class T> T times(T x, T y) { return static_cast<T>(wrapping(x) * wrapping(y)); }
template <class T> T negated(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> bool is_negative(T x) { return x < T{0}; }
template <class T> bool is_nan(T x) { return std::is_floating_point_v<T> && std::isnan(x); }
// clang-format on

// The processor traps on a divisor of 0, and on the lowest integer over -1.
template <class T>
bool may_trap(T divisor) {
  return divisor == 0 || (std::is_signed_v<T> && divisor == static_cast<T>(-1));
}

// What is left by a division that rounds towards zero.
template <class T>
T left_over(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return may_trap(y) ? 0 : x % y;
  } else {
    return std::fmod(x, y);
  }
}

// Whether rounding a quotient down is not the same as rounding it towards zero.
template <class T>
bool rounds_away(T left, T y) {
  return (left != 0) & (is_negative(left) != is_negative(y));
}

template <class T>
T truncated_quotient(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return may_trap(y) ? times(x, y) : x / y;
  } else {
    return std::trunc(x / y);
  }
}

template <class T>
T floored_quotient(T x, T y) {
  const T left = left_over(x, y);
  if constexpr (std::is_integral_v<T>) {
    return truncated_quotient(x, y) - rounds_away(left, y);
  } else {
    // Not floor(x / y), which may round up first: 1 / 0.1 gives 10, but 0.1 fits only 9 times.
    if (y == 0) return x / y;
    const T nearly_whole = (x - left) / y - rounds_away(left, y), whole = std::floor(nearly_whole);
    if (nearly_whole == 0) return std::copysign(T{0}, x / y);
    return nearly_whole - whole > T{0.5} ? whole + 1 : whole;
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (std::is_integral_v<T>) {
    // Only 1 and -1 have an inverse that does not round to 0.
    if (is_negative(exponent) && base != 1 && base != static_cast<T>(-1)) return 0;
    T result = 1;
    for (auto rest = wrapping(exponent); rest != 0; rest >>= 1, base = times(base, base)) {
      if (rest & 1) result = times(result, base);
    }
    return result;
  } else {
    return std::pow(base, exponent);
  }
}

template <class T>
struct Element;

// clang-format off
template <class T>
struct Mask {
  bool value;

  friend Mask operator&(Mask a, Mask b) { return {a.value && b.value}; }
  friend Mask operator|(Mask a, Mask b) { return {a.value || b.value}; }
  friend Mask operator~(Mask a) { return {!a.value}; }
  friend Element<T> where(Mask mask, Element<T> x, Element<T> y) { return mask.value ? T{x.value} : T{y.value}; }
};

template <class T>
struct Element {
  static constexpr bool kFloating = std::is_floating_point_v<T>;
  T value;

  template <class Number>
  Element(Number number) : value(static_cast<T>(number)) {}

  friend Element operator-(Element x) { return negated(x.value); }
  friend Element operator+(Element x, Element y) { return plus(x.value, y.value); }
  friend Element operator-(Element x, Element y) { return minus(x.value, y.value); }
  friend Element operator*(Element x, Element y) { return times(x.value, y.value); }
  friend Element operator/(Element x, Element y) { static_assert(kFloating); return x.value / y.value; }

  friend Mask<T> operator==(Element x, Element y) { return {x.value == y.value}; }
  friend Mask<T> operator<(Element x, Element y) { return {x.value < y.value}; }
  friend Mask<T> operator<=(Element x, Element y) { return {x.value <= y.value}; }
  friend Mask<T> operator>(Element x, Element y) { return y < x; }
  friend Mask<T> operator>=(Element x, Element y) { return y <= x; }
  friend Mask<T> isnan(Element x) { return {is_nan(x.value)}; }

  friend Element maximum(Element x, Element y) { return where(isnan(y), y, where(x < y, y, x)); }
  friend Element minimum(Element x, Element y) { return where(isnan(y), y, where(y < x, y, x)); }
  friend Element relu(Element x) { return where(x < 0, 0, x); }
  friend Element abs(Element x) { if constexpr (kFloating) return std::abs(x.value); else return where(x < 0, -x, x); }
  friend Element floor(Element x) { if constexpr (kFloating) return std::floor(x.value); else return x; }
  friend Element ceil(Element x) { if constexpr (kFloating) return std::ceil(x.value); else return x; }
  friend Element round(Element x) { if constexpr (kFloating) return std::nearbyint(x.value); else return x; }
  friend Element sqrt(Element x) { static_assert(kFloating); return std::sqrt(x.value); }

  friend Element pow(Element x, Element y) { return power(x.value, y.value); }
  friend Element div_trunc(Element x, Element y) { return truncated_quotient(x.value, y.value); }
  friend Element div_floor(Element x, Element y) { return floored_quotient(x.value, y.value); }
  friend Element remainder(Element x, Element y) {
    const T left = left_over(x.value, y.value);
    return rounds_away(left, y.value) ? plus(left, y.value) : left;
  }
};
// clang-format on

}  // namespace
}  // namespace limpid::kernels::elements
