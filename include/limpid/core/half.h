// The two 16-bit floating-point types. They are for storage only: arithmetic is done in float.
#pragma once

#include <bit>
#include <cstdint>

namespace limpid {

/// IEEE 754 binary16. Conversion from float rounds to nearest, ties to even.
struct Half {
  std::uint16_t bits;

  Half() = default;
  constexpr Half(float value) : bits(narrow(value)) {}

  constexpr operator float() const {
    const std::uint32_t sign = (bits & 0x8000U) << 16;
    const std::int32_t magnitude = bits & 0x7FFF;
    // Avoids subnormal floats, which a program built with -ffast-math would read as zero.
    const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    // The exponent's bias moves from 15 to 127, and that of infinity and NaN from 31 to 255.
    const std::uint32_t normal =
        (magnitude << 13) + (magnitude >= 0x7C00 ? 224U << 23 : 112U << 23);
    return std::bit_cast<float>(sign | (magnitude < 0x400 ? subnormal : normal));
  }

 private:
  static constexpr std::uint16_t narrow(float value) {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const std::uint32_t sign = (all >> 16) & 0x8000U, magnitude = all & 0x7FFFFFFFU;
    std::uint32_t rest = 0;
    if (magnitude >= 0x47800000U) {  // 65536 or more, infinity, NaN
      rest = magnitude > 0x7F800000U ? 0x7E00U : 0x7C00U;
    } else if (magnitude < 0x38800000U) {  // The last place of 0.5F is that of a subnormal half.
      rest = std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
    } else {
      rest = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
    }
    return static_cast<std::uint16_t>(sign | rest);
  }
};

/// The upper half of a float. Conversion from float rounds to nearest, ties to even.
struct BFloat16 {
  std::uint16_t bits;

  BFloat16() = default;
  constexpr BFloat16(float value) : bits(narrow(std::bit_cast<std::uint32_t>(value))) {}

  constexpr operator float() const { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

 private:
  static constexpr std::uint16_t narrow(std::uint32_t all) {
    const bool is_nan = (all & 0x7FFFFFFFU) > 0x7F800000U;
    return static_cast<std::uint16_t>(is_nan ? 0x7FC0U
                                             : (all + 0x7FFFU + ((all >> 16) & 1U)) >> 16);
  }
};

}  // namespace limpid
