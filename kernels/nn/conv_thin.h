// Float convolutions with so few channels in a group, depthwise ones above all, that a matrix
// product has nothing to reuse. Each lane of a vector takes one group of one image instead.
#pragma once

#include "kernels/nn/conv.h"
#include "kernels/runtime/level.h"

namespace limpid::kernels {

bool is_thin(const Convolution& shape);

/// The functions of conv.h, for a thin shape. An input with one channel to a group may also be
/// channels-last, in which the groups lie side by side already.
void convolve_thin(const Convolution& shape, const float* input, const float* filters,
                   const float* bias, float* output, bool is_channels_last = false);
void thin_backward_input(const Convolution& shape, const float* output_grad, const float* filters,
                         float* input_grad);
void thin_backward_filters(const Convolution& shape, const float* output_grad, const float* input,
                           float* filters_grad);

/// Consecutive outputs whose tap falls on the input. The places count vectors in one channel.
struct Stretch {
  int64_t tap, output, input, count;
};

/// Consecutive outputs of a row, for which the same taps fall on the input. `input` is where the
/// first of those taps falls for the first output.
struct Patch {
  int64_t output, input, count;
  Axis::Range down, across;
};

struct ThinLoops {
  int64_t lanes;

  /// Sets one output channel, from all the input's channels, whose pixels lie `pitch` floats apart.
  void (*to_output)(const Convolution& shape, const Patch* first, const Patch* end,
                    const float* input, int64_t pitch, const float* filter, const float* bias,
                    float* output);
  /// Adds to one of three interleaved channels the products of the other two, at the places that
  /// the stretches name. The inputs of a stretch lie `step` apart.
  using Loop = void (*)(const Stretch* first, const Stretch* end, int64_t step, float* input,
                        float* filter, float* output);
  Loop to_input, to_filter;

  template <Level>
  static const ThinLoops& at();
};

}  // namespace limpid::kernels
