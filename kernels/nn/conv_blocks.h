// The vector loops of float convolution and pooling. All are single-threaded.
#pragma once

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/nn/conv_geometry.h"

#include <algorithm>

namespace limpid::kernels {

/// Consecutive outputs that lie in one row of an image. A block's runs fill its columns in order.
struct Run {
  int64_t source;  ///< The first output's place in the padded planes.
  int64_t length;
};

/// Calls `body(row, col, length)` for the part of [begin, end) in each row of a grid.
template <class Body>
void for_each_row(int64_t begin, int64_t end, int64_t width, const Body& body) {
  for (int64_t row = begin / width, col = begin % width; begin < end; ++row, col = 0) {
    const int64_t length = std::min(width - col, end - begin);
    body(row, col, length);
    begin += length;
  }
}

/// Where a run of 2x2 Winograd tiles goes: the part of it that lies inside the result.
struct TileRun {
  int64_t target, tiles, rows, cols;
};

/// The points of a transformed 4x4 tile.
inline constexpr int64_t kWinogradPoints = 16;

struct ImageBlocks {
  /// Lays out `count` consecutive contiguous planes, padded with `fill`.
  void (*pad)(const PaddedPlane& layout, const float* planes, int64_t count, float fill,
              float* target);

  /// Row k of the target is what lies at `padded + taps[k]` for each run. It is followed by a
  /// vector of zeros, which the stride must leave room for.
  void (*gather)(const float* padded, const int64_t* taps, int64_t tap_count, const Run* runs,
                 int64_t run_count, float* target, int64_t stride);

  /// Transforms `count` 3x3 filters. Point p of filter c goes to `target[p * point_stride + c]`.
  /// The stride leaves room for whole vectors.
  void (*transform_filters)(const float* filters, int64_t count, float* target,
                            int64_t point_stride);
  /// Like `gather` for the 16 taps of one channel's tiles, which it transforms on the way.
  void (*transform_inputs)(const float* padded, const int64_t* taps, const Run* runs,
                           int64_t run_count, float* target, int64_t point_stride);
  /// Turns one channel's sums for up to 64 tiles into outputs. Says whether all are finite.
  bool (*transform_outputs)(const float* sums, int64_t point_stride, float bias,
                            const TileRun* runs, int64_t run_count, float* out, int64_t out_stride);

  /// Convolves one padded plane with one filter. The target needs room for a vector more.
  void (*filter)(const PaddedPlane& layout, const float* padded, const int64_t* taps,
                 const float* weights, float bias, float* target);

  /// The maxima of one plane padded with minus infinity. The target needs room for a vector more.
  void (*max_pool)(const PaddedPlane& layout, const float* padded, const int64_t* taps,
                   float* maxima);

  template <Level>
  static const ImageBlocks& at();
};

}  // namespace limpid::kernels
