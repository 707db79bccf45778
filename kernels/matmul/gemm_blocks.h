// The single-threaded pieces that products, convolutions and attention are put together from.
#pragma once

#include "kernels/matmul/gemm.h"
#include "kernels/runtime/level.h"

namespace limpid::kernels {

/// Rows in a tile of registers.
inline constexpr int64_t kTileRows = 6;
/// Floats in a vector at the widest level, and in a cache line.
inline constexpr int64_t kMaxLanes = 16;

/// A stride of an odd number of cache lines, whose rows do not compete for places in a cache.
constexpr int64_t spread(int64_t floats) { return (ceil_div(floats, kMaxLanes) | 1) * kMaxLanes; }

/// Floats that are needed next, and are to be fetched into the cache meanwhile.
struct Upcoming {
  const float* first = nullptr;
  int64_t count = 0;
};

struct FloatBlocks {
  /// Floats in a vector, and columns in a tile of registers. Both divide 64.
  int64_t lanes, panel_width;

  /// Copies to row-major floats.
  void (*pack)(const Matrix& source, int64_t rows, int64_t cols, float* target, int64_t stride);
  /// Copies to consecutive row-major panels of `rows` x `panel_width`, filling the last with zeros.
  void (*pack_panels)(const Matrix& source, int64_t rows, int64_t cols, float* target);
  /// The product of float operands that fit in cache. `a` has any strides. The rows of `b` are
  /// contiguous and readable up to a whole vector, and its panels lie `panel_stride` apart.
  void (*multiply)(const Product<float>& product, int64_t panel_stride, Upcoming upcoming);

  /// out += alpha * a * b for a few contiguous float rows of `a`. They read `b` once, where it
  /// lies: the first if its rows are contiguous and whole vectors, the second if its columns are
  /// contiguous. Both give the same bits. `partials` has room for `lanes` times the result.
  void (*combine_rows)(const Product<float>& product, float* partials);
  void (*dot_columns)(const Product<float>& product);

  template <Level>
  static const FloatBlocks& at();
};

struct DoubleBlocks {
  /// out += alpha * a * b, where each operand has contiguous rows or contiguous columns, and both
  /// are contiguous if the result is one number.
  void (*accumulate)(const Product<double>& product);

  template <Level>
  static const DoubleBlocks& at();
};

}  // namespace limpid::kernels
