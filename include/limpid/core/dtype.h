// Element types and type promotion, which follows PyTorch.
#pragma once

#include <limpid/core/half.h>

#include <cfloat>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>
#include <type_traits>

namespace limpid {

using std::int64_t;

/// The order is not significant. A dtype's properties are in `detail::info`.
enum class DType : std::uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  // libtorch's names
  Byte = UInt8,
  Char = Int8,
  Short = Int16,
  Int = Int32,
  Long = Int64,
  Half = Float16,
  Float = Float32,
  Double = Float64
};
using ScalarType = DType;
using Dtype = DType;

inline constexpr DType kBool = DType::Bool;
inline constexpr DType kUInt8 = DType::UInt8, kByte = kUInt8, kU8 = kUInt8;
inline constexpr DType kInt8 = DType::Int8, kChar = kInt8, kI8 = kInt8;
inline constexpr DType kInt16 = DType::Int16, kShort = kInt16, kI16 = kInt16;
inline constexpr DType kInt32 = DType::Int32, kInt = kInt32, kI32 = kInt32;
inline constexpr DType kInt64 = DType::Int64, kLong = kInt64, kI64 = kInt64;
inline constexpr DType kFloat16 = DType::Float16, kHalf = kFloat16, kF16 = kFloat16;
inline constexpr DType kBFloat16 = DType::BFloat16;
inline constexpr DType kFloat32 = DType::Float32, kFloat = kFloat32, kF32 = kFloat32;
inline constexpr DType kFloat64 = DType::Float64, kDouble = kFloat64, kF64 = kFloat64;

inline constexpr DType kAllDTypes[]{kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                                    kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};

namespace detail {

/// The higher category wins a promotion, whatever the sizes: int64 with float16 gives float16.
enum class Category : std::uint8_t { Bool, Integer, Floating };

struct DTypeInfo {
  const char* name;
  Category category;
  bool is_signed;
  int size;  ///< In bytes.
  /// The bits of precision, without the sign, as in std::numeric_limits.
  int digits;
  /// The largest finite value, rounded to a double.
  double largest;
  /// The next dtype of its category that holds all its values; itself if there is none.
  DType promotes_to;
};

/// The table of dtypes. It is a switch so that the compiler reports a missing row.
[[gnu::always_inline]] constexpr DTypeInfo info(DType dtype) {
  constexpr Category kInteger = Category::Integer, kFloating = Category::Floating;
  // clang-format off
  switch (dtype) {       // name       category        signed size digits largest promotes to
    case kBool:     return {"bool",     Category::Bool, false, 1,  1, 1,          kBool};
    case kUInt8:    return {"uint8",    kInteger,       false, 1,  8, UINT8_MAX,  kInt16};
    case kInt8:     return {"int8",     kInteger,       true,  1,  7, INT8_MAX,   kInt16};
    case kInt16:    return {"int16",    kInteger,       true,  2, 15, INT16_MAX,  kInt32};
    case kInt32:    return {"int32",    kInteger,       true,  4, 31, INT32_MAX,  kInt64};
    case kInt64:    return {"int64",    kInteger,       true,  8, 63, 0x1p63,     kInt64};
    case kFloat16:  return {"float16",  kFloating,      true,  2, 11, 65504,      kFloat32};
    case kBFloat16: return {"bfloat16", kFloating,      true,  2,  8, 0x1.FEp127, kFloat32};
    case kFloat32:  return {"float32",  kFloating,      true,  4, 24, FLT_MAX,    kFloat64};
    case kFloat64:  return {"float64",  kFloating,      true,  8, 53, DBL_MAX,    kFloat64};
  }
  // clang-format on
  __builtin_unreachable();
}

constexpr Category category(DType dtype) { return info(dtype).category; }
constexpr bool is_half(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16; }

}  // namespace detail

/// Calls `body(T{})` for the C++ type T of the dtype.
template <class Body>
constexpr decltype(auto) visit_dtype(DType dtype, Body&& body) {
  switch (dtype) {  // NOLINTBEGIN(bugprone-branch-clone): the argument's type differs
    case kBool: return body(bool{});
    case kUInt8: return body(std::uint8_t{});
    case kInt8: return body(std::int8_t{});
    case kInt16: return body(std::int16_t{});
    case kInt32: return body(std::int32_t{});
    case kInt64: return body(std::int64_t{});
    case kFloat16: return body(Half{});
    case kBFloat16: return body(BFloat16{});
    case kFloat32: return body(float{});
    case kFloat64: return body(double{});
  }  // NOLINTEND(bugprone-branch-clone)
  __builtin_unreachable();
}

/// The dtype whose elements are of type T.
template <class T>
inline constexpr DType dtype_of = [] {
  using U = std::remove_cv_t<T>;
  static_assert(!std::is_same_v<U, long long> || std::is_same_v<U, std::int64_t>, "use int64_t");
  if constexpr (std::is_same_v<U, bool>) return kBool;
  if constexpr (std::is_same_v<U, std::uint8_t>) return kUInt8;
  if constexpr (std::is_same_v<U, std::int8_t>) return kInt8;
  if constexpr (std::is_same_v<U, std::int16_t>) return kInt16;
  if constexpr (std::is_same_v<U, std::int32_t>) return kInt32;
  if constexpr (std::is_same_v<U, std::int64_t>) return kInt64;
  if constexpr (std::is_same_v<U, Half>) return kFloat16;
  if constexpr (std::is_same_v<U, BFloat16>) return kBFloat16;
  if constexpr (std::is_same_v<U, float>) return kFloat32;
  if constexpr (std::is_same_v<U, double>) return kFloat64;
}();

constexpr int64_t element_size(DType dtype) { return detail::info(dtype).size; }
constexpr bool is_floating(DType dtype) {
  return detail::category(dtype) == detail::Category::Floating;
}
/// False for bool.
constexpr bool is_integer(DType dtype) {
  return detail::category(dtype) == detail::Category::Integer;
}
constexpr bool is_signed(DType dtype) { return detail::info(dtype).is_signed; }

/// The dtype of the higher category, or within a category the narrowest that holds both: uint8 with
/// int8 gives int16, and float16 with bfloat16 gives float32.
constexpr DType promote_types(DType a, DType b) {
  while (a != b) {
    if (detail::category(a) != detail::category(b))
      return detail::category(a) > detail::category(b) ? a : b;
    DType& narrower = element_size(a) < element_size(b) ? a : b;
    narrower = detail::info(narrower).promotes_to;
  }
  return a;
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
