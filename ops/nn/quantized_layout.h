// Where the codes of a quantized matrix lie. Files hold this layout, so it never changes.
//
// The matrix is padded to panels of 16 rows, and those are cut into tiles of 32 columns. One row of
// a tile is a block, which has one scale. A tile is `bits` lines of 64 bytes, and line i holds
// columns 4i to 4i + 3 of each row in turn: what a dot-product instruction takes, with a row in
// each 32-bit lane. In 4 bits those are the low halves of the bytes, and the high halves are 16
// columns further on. An element is (code - zero_code) * scale.
#pragma once

#include <cstdint>

namespace limpid::quantized {

inline constexpr std::int64_t kPanel = 16, kBlock = 32, kQuad = 4, kLine = kPanel * kQuad;
/// The largest code of a rounded input. Its codes are signed.
inline constexpr int kInputLimit = 127;

[[gnu::always_inline]] constexpr int zero_code(std::int64_t bits) { return 1 << (bits - 1); }

}  // namespace limpid::quantized
