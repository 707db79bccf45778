// Float convolution of images that lie as [batch][y][x][channels], with packed filters. The result
// is then a matrix with a row for each pixel, so what follows a product can follow a convolution.
#pragma once

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/nn/conv.h"

namespace limpid::kernels {

enum class FilterForm : std::uint8_t { None, Direct, Winograd, Depthwise };

/// How the filters are packed for this convolution, or `None` if it is too small to gain.
FilterForm filter_form(const Convolution& shape);
/// In floats. Both depend only on the form, the filters' sizes and the level.
int64_t packed_filters_size(const Convolution& shape);
void pack_filters(const Convolution& shape, const float* filters, float* target);

struct ChannelsLastOperands {
  const float *input, *filters, *packed_filters;
  const float* bias;  ///< May be null.
  float* output;
  const Epilogue* epilogue;  ///< May be null.
  const float* companion;    ///< As for a product.
};

void convolve_channels_last(const Convolution& shape, const ChannelsLastOperands& operands);

/// Vector loops along the channels of a few pixels. All but the first need a vector of channels.
struct PixelBlocks {
  void (*copy_runs)(const float* source, int64_t source_stride, int64_t count, int64_t length,
                    float* target, int64_t stride);
  /// Transforms a 4x4 tile for Winograd's F(2x2, 3x3). Point p goes to `target + p * point_stride`.
  void (*transform_inputs)(const float* const* pixels, int64_t channels, float* target,
                           int64_t point_stride);
  /// Turns a tile's sums into its 2x2 outputs. Says whether all are finite.
  bool (*transform_outputs)(const float* sums, int64_t point_stride, const float* bias,
                            int64_t channels, float* const* pixels);
  /// out[c] = bias[c] + the sum over the taps t of pixels[t][c] * weights[t][c].
  void (*weigh)(const float* const* pixels, const float* weights, int64_t taps, const float* bias,
                int64_t channels, float* out);

  template <Level>
  static const PixelBlocks& at();
};

}  // namespace limpid::kernels
