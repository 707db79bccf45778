// Copies a two-dimensional block of elements, on one thread: the one place where they are gathered,
// scattered, repeated, transposed and converted.
//
// Within one dtype, bits move unchanged. Between dtypes, values convert as they do in libtorch on
// x86, also where C++ leaves that undefined: integers wrap, a float that does not fit an int32 or
// int64 becomes its lowest value, and a float reaches uint8 by way of int64, and int8 or int16 by
// way of int32.
#pragma once

#include <limpid/core/dtype.h>
#include "kernels/runtime/level.h"

#include <cstddef>

namespace limpid::kernels {

struct Block {
  std::byte* data;
  DType dtype;
  int64_t row_stride, column_stride;  // In bytes.

  [[gnu::always_inline]] Block from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, dtype, row_stride, column_stride};
  }
  [[gnu::always_inline]] Block flipped() const { return {data, dtype, column_stride, row_stride}; }
};

/// A loop on blocks that lie anywhere may count on rows of this many elements: a cache line of
/// floats.
inline constexpr int64_t kShortestBlockRow = 16;

struct BlockCopy {
  /// The two blocks are either disjoint or the same.
  void (*copy)(const Block& to, const Block& from, int64_t rows, int64_t columns);
  /// The same for adjacent elements.
  void (*convert)(void* to, DType to_dtype, const void* from, DType from_dtype, int64_t count);

  template <Level>
  static const BlockCopy& at();
};

}  // namespace limpid::kernels
