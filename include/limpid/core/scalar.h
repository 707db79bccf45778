// A number tagged as a bool, an integer or a float, which type promotion depends on.
#pragma once

#include <limpid/core/dtype.h>

#include <iosfwd>
#include <limits>
#include <type_traits>

namespace limpid {

namespace detail {
template <class T>
concept Number = std::is_arithmetic_v<T>;
}

class Scalar {
 public:
  constexpr Scalar() : Scalar(0) {}
  template <class T>
  requires std::is_integral_v<T>
  constexpr Scalar(T value) : dtype_(std::is_same_v<T, bool> ? kBool : kInt64), integer_(value) {}
  template <class T>
  requires std::is_floating_point_v<T> || std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>
  constexpr Scalar(T value) : dtype_(kFloat64), real_(value) {}

  /// kBool, kInt64 or kFloat64.
  constexpr DType dtype() const { return dtype_; }
  constexpr bool is_floating() const { return dtype_ == kFloat64; }

  /// Integers wrap around. A float outside the range of int64 converts as INT64_MIN.
  template <class T>
  constexpr T to() const {
    if constexpr (std::is_class_v<T>) {
      return T(to<float>());
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      if (!is_floating()) return static_cast<T>(integer_);
      return static_cast<T>(real_ >= -0x1p63 && real_ < 0x1p63 ? static_cast<int64_t>(real_)
                                                               : INT64_MIN);
    } else {
      return is_floating() ? static_cast<T>(real_) : static_cast<T>(integer_);
    }
  }
  /// As `to`, but throws if T is an integer type and the truncated number does not fit in it.
  template <class T>
  T checked() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      using Limits = std::numeric_limits<T>;
      const auto exact = to<long double>();
      if (!(exact - Limits::min() > -1 && exact - Limits::max() < 1)) refuse_conversion(sizeof(T));
      return static_cast<T>(exact);
    } else {
      return to<T>();
    }
  }
  double toDouble() const { return to<double>(); }
  float toFloat() const { return to<float>(); }
  int64_t toLong() const { return checked<int64_t>(); }
  int toInt() const { return checked<int>(); }
  bool toBool() const { return to<bool>(); }
  constexpr DType type() const { return dtype_; }
  constexpr bool isFloatingPoint() const { return is_floating(); }
  constexpr bool isBoolean() const { return dtype_ == kBool; }
  constexpr bool isIntegral(bool include_bool) const {
    return dtype_ == kInt64 || (include_bool && isBoolean());
  }
  constexpr Scalar operator-() const {
    return is_floating() ? Scalar(-real_) : Scalar(0 - static_cast<std::uint64_t>(integer_));
  }

  /// Throws if the number lies outside the dtype's range.
  void require_fits(DType dtype) const;

  /// The same kind and the same bits: 1 differs from 1.0, and NaN equals NaN.
  bool operator==(const Scalar& other) const;

 private:
  [[noreturn]] void refuse_conversion(std::size_t bytes) const;

  DType dtype_;
  union {
    int64_t integer_;
    double real_;
  };
};

std::ostream& operator<<(std::ostream& stream, const Scalar& scalar);

}  // namespace limpid
