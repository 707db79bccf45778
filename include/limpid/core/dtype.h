// Element types and the rules for mixing them, which are PyTorch's.
#pragma once

#include <limpid/core/half.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

namespace limpid {

using std::int64_t;

/// In the order of promotion, but for Float16 and BFloat16, which meet in Float32.
enum class DType : std::uint8_t { Bool, UInt8, Int32, Int64, Float16, BFloat16, Float32, Float64 };
using ScalarType = DType;
using Dtype = DType;

inline constexpr DType kBool = DType::Bool;
inline constexpr DType kUInt8 = DType::UInt8, kByte = kUInt8, kU8 = kUInt8;
inline constexpr DType kInt32 = DType::Int32, kInt = kInt32, kI32 = kInt32;
inline constexpr DType kInt64 = DType::Int64, kLong = kInt64, kI64 = kInt64;
inline constexpr DType kFloat16 = DType::Float16, kHalf = kFloat16, kF16 = kFloat16;
inline constexpr DType kBFloat16 = DType::BFloat16;
inline constexpr DType kFloat32 = DType::Float32, kFloat = kFloat32, kF32 = kFloat32;
inline constexpr DType kFloat64 = DType::Float64, kDouble = kFloat64, kF64 = kFloat64;

inline constexpr DType kAllDTypes[]{kBool,    kUInt8,    kInt32,   kInt64,
                                    kFloat16, kBFloat16, kFloat32, kFloat64};

/// Calls `body(T{})` for the C++ type T of the dtype.
template <class Body>
constexpr decltype(auto) visit_dtype(DType dtype, Body&& body) {
  switch (dtype) {  // NOLINTBEGIN(bugprone-branch-clone): the argument's type differs
    case kBool: return body(bool{});
    case kUInt8: return body(std::uint8_t{});
    case kInt32: return body(std::int32_t{});
    case kInt64: return body(std::int64_t{});
    case kFloat16: return body(Half{});
    case kBFloat16: return body(BFloat16{});
    case kFloat32: return body(float{});
    default: return body(double{});
  }  // NOLINTEND(bugprone-branch-clone)
}

/// The dtype whose elements are of type T.
template <class T>
inline constexpr DType dtype_of = [] {
  using U = std::remove_cv_t<T>;
  static_assert(!std::is_same_v<U, long long> || std::is_same_v<U, std::int64_t>, "use int64_t");
  if constexpr (std::is_same_v<U, bool>) return kBool;
  if constexpr (std::is_same_v<U, std::uint8_t>) return kUInt8;
  if constexpr (std::is_same_v<U, std::int32_t>) return kInt32;
  if constexpr (std::is_same_v<U, std::int64_t>) return kInt64;
  if constexpr (std::is_same_v<U, Half>) return kFloat16;
  if constexpr (std::is_same_v<U, BFloat16>) return kBFloat16;
  if constexpr (std::is_same_v<U, float>) return kFloat32;
  if constexpr (std::is_same_v<U, double>) return kFloat64;
}();

constexpr int64_t element_size(DType dtype) {
  return (0x84228411U >> (4 * static_cast<int>(dtype))) & 0xFU;  // A hex digit for each dtype.
}

constexpr bool is_floating(DType dtype) { return dtype >= kFloat16; }

namespace detail {
constexpr bool is_half(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16; }
/// 0 for bool, 1 for the integers, 2 for floating point.
constexpr int category(DType dtype) { return is_floating(dtype) ? 2 : dtype != kBool; }
}  // namespace detail

/// The narrowest dtype that holds both.
constexpr DType promote_types(DType a, DType b) {
  return a != b && detail::is_half(a) && detail::is_half(b) ? kFloat32 : a < b ? b : a;
}

/// Whether a result of dtype `from` may be written to a tensor of dtype `to`.
constexpr bool can_cast(DType from, DType to) {
  return detail::category(from) <= detail::category(to);
}

/// "float32", "int64" and so on.
std::string_view name(DType dtype);
std::optional<DType> dtype_named(std::string_view text);
std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace limpid
