#include "interop/io/stored_type.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

namespace limpid::detail {
namespace {

constexpr std::uint16_t kSign = 0x8000, kInfinity = 0x7F80, kNan = 0x7FC0;

// A sign, an exponent and a mantissa, with subnormals, as in IEEE 754.
std::uint16_t finite(unsigned code, int exponent_bits, int mantissa_bits, int bias) {
  const unsigned one = 1U << mantissa_bits, mantissa = code % one;
  const auto exponent = static_cast<int>(code / one % (1U << exponent_bits));
  const float magnitude = std::ldexp(static_cast<float>(exponent > 0 ? one + mantissa : mantissa),
                                     std::max(exponent, 1) - bias - mantissa_bits);
  return BFloat16(magnitude).bits | (code >> (exponent_bits + mantissa_bits) != 0 ? kSign : 0);
}

// Each NaN gets bits of its own, so that `narrow` gives the same code back.
std::uint16_t e4m3(unsigned code) {
  return (code & 0x7FU) == 0x7F ? (code << 8U & kSign) | kNan : finite(code, 4, 3, 7);
}
std::uint16_t e5m2(unsigned code) {
  if ((code & 0x7CU) != 0x7C) return finite(code, 5, 2, 15);
  return (code << 8U & kSign) | kInfinity | (code & 3U) << 5U;
}
std::uint16_t e4m3_fnuz(unsigned code) { return code == 0x80 ? kNan : finite(code, 4, 3, 8); }
std::uint16_t e5m2_fnuz(unsigned code) { return code == 0x80 ? kNan : finite(code, 5, 2, 16); }
// 2^(code - 127), of which the least is a subnormal bfloat16.
std::uint16_t e8m0(unsigned code) { return code == 0xFF ? kNan : code == 0 ? 0x40 : code << 7U; }
std::uint16_t e2m1(unsigned code) { return finite(code, 2, 1, 1); }

using enum StoredType::Kind;

// clang-format off
constexpr StoredType kTypes[]{
    {"BOOL",        "b1", Native,      8, kBool},
    {"U8",          "u1", Native,      8, kUInt8},
    {"I8",          "i1", Native,      8, kInt8},
    {"I16",         "i2", Native,     16, kInt16},
    {"I32",         "i4", Native,     32, kInt32},
    {"I64",         "i8", Native,     64, kInt64},
    {"F16",         "f2", Native,     16, kFloat16},
    {"BF16",        "",   Native,     16, kBFloat16},
    {"F32",         "f4", Native,     32, kFloat32},
    {"F64",         "f8", Native,     64, kFloat64},
    {"C64",         "",   Complex,    64, kFloat32},
    {"U16",         "u2", Unsigned,   16, kInt32},
    {"U32",         "u4", Unsigned,   32, kInt64},
    {"U64",         "u8", Unsigned,   64, kInt64},
    {"F8_E4M3",     "",   SmallFloat,  8, kBFloat16, e4m3},
    {"F8_E5M2",     "",   SmallFloat,  8, kBFloat16, e5m2},
    {"F8_E4M3FNUZ", "",   SmallFloat,  8, kBFloat16, e4m3_fnuz},
    {"F8_E5M2FNUZ", "",   SmallFloat,  8, kBFloat16, e5m2_fnuz},
    {"F8_E8M0",     "",   SmallFloat,  8, kBFloat16, e8m0},
    {"F4",          "",   SmallFloat,  4, kBFloat16, e2m1}};
// clang-format on

static_assert(std::ranges::count(kTypes, Native, &StoredType::kind) == std::ssize(kAllDTypes));

template <class T>
T load(const std::byte* array, std::size_t i) {
  T value{};
  std::memcpy(&value, array + i * sizeof(T), sizeof(T));
  return value;
}

// From the last element to the first, so that none is overwritten before it is read.
template <class Wide, class Read>
void widen_each(std::span<std::byte> elements, const Read& read) {
  for (std::size_t i = elements.size() / sizeof(Wide); i-- > 0;) {
    const Wide value = read(elements.data(), i);
    std::memcpy(elements.data() + i * sizeof(Wide), &value, sizeof(Wide));
  }
}

template <class Narrow, class Wide>
bool narrow_integers(std::span<const std::byte> elements, std::span<std::byte> stored) {
  for (std::size_t i = 0; i < elements.size() / sizeof(Wide); ++i) {
    const Wide value = load<Wide>(elements.data(), i);
    if (!std::in_range<Narrow>(value)) return false;
    std::memcpy(stored.data() + i * sizeof(Narrow), &value, sizeof(Narrow));
  }
  return true;
}

// Each code with the bfloat16 that it stands for, in the order of the codes.
using Codes = std::vector<std::pair<std::uint16_t, unsigned>>;

Codes codes_of(const StoredType& type) {
  Codes codes;
  for (unsigned code = 0; code < 1U << type.bits; ++code) {
    codes.emplace_back(type.decode(code), code);
  }
  return codes;
}

bool narrow_floats(const StoredType& type, std::span<const std::byte> elements,
                   std::span<std::byte> stored) {
  Codes codes = codes_of(type);
  std::ranges::sort(codes);
  for (std::size_t i = 0; i < elements.size() / 2; ++i) {
    const auto value = load<std::uint16_t>(elements.data(), i);
    const auto found = std::ranges::lower_bound(codes, value, {}, &Codes::value_type::first);
    if (found == codes.end() || found->first != value) return false;
    stored[i * type.bits / 8] |= static_cast<std::byte>(found->second << (i * type.bits % 8));
  }
  return true;
}

}  // namespace

const StoredType& stored_type_of(DType dtype) {
  return *std::ranges::find(kTypes, dtype, &StoredType::dtype);  // The native rows come first.
}

const StoredType* find_stored_type(std::string_view StoredType::*field, std::string_view name) {
  const StoredType* found = std::ranges::find(kTypes, name, field);
  return !name.empty() && found != std::end(kTypes) ? found : nullptr;
}

bool widen(const StoredType& type, std::span<std::byte> elements) {
  if (type.dtype == kBool) {  // A file may hold any byte, but a bool must be 0 or 1.
    for (std::byte& flag : elements) flag = static_cast<std::byte>(flag != std::byte{0});
  } else if (type.kind == SmallFloat) {
    const Codes codes = codes_of(type);
    const unsigned mask = (1U << type.bits) - 1;
    widen_each<std::uint16_t>(elements, [&](const std::byte* stored, std::size_t i) {
      return codes[load<std::uint8_t>(stored, i * type.bits / 8) >> (i * type.bits % 8) & mask]
          .first;
    });
  } else if (type.kind == Unsigned) {
    if (type.bits == 16) widen_each<std::int32_t>(elements, load<std::uint16_t>);
    if (type.bits == 32) widen_each<int64_t>(elements, load<std::uint32_t>);
    for (std::size_t i = 0; type.bits == 64 && i < elements.size() / 8; ++i) {
      if (load<int64_t>(elements.data(), i) < 0) return false;
    }
  }
  return true;
}

bool narrow(const StoredType& type, std::span<const std::byte> elements,
            std::span<std::byte> stored) {
  if (type.kind == SmallFloat) return narrow_floats(type, elements, stored);
  if (type.kind != Unsigned) {
    std::ranges::copy(elements, stored.begin());
    return true;
  }
  if (type.bits == 16) return narrow_integers<std::uint16_t, std::int32_t>(elements, stored);
  if (type.bits == 32) return narrow_integers<std::uint32_t, int64_t>(elements, stored);
  return narrow_integers<std::uint64_t, int64_t>(elements, stored);
}

}  // namespace limpid::detail
