// Two-dimensional convolution and its gradients, on contiguous memory.
//
// Images are [batch][channels][y][x], and filters [groups * out_channels][in_channels][y][x].
// T is float, double or int64_t. Results do not depend on the number of threads.
#pragma once

#include "kernels/nn/conv_geometry.h"

namespace limpid::kernels {

struct Convolution {
  int64_t batch, groups;
  int64_t in_channels, out_channels;  ///< Of one group.
  Window window;

  int64_t in_pixels() const { return window.y.in * window.x.in; }
  int64_t out_pixels() const { return window.y.out * window.x.out; }
  int64_t taps() const { return window.y.taps * window.x.taps; }
  /// The number of terms in each output.
  int64_t depth() const { return in_channels * taps(); }
};

/// `bias` may be null.
template <class T>
void convolve(const Convolution& shape, const T* input, const T* filters, const T* bias, T* output);

template <class T>
void convolve_backward_input(const Convolution& shape, const T* output_grad, const T* filters,
                             T* input_grad);

template <class T>
void convolve_backward_filters(const Convolution& shape, const T* output_grad, const T* input,
                               T* filters_grad);

/// What `convolve` does for floats when there is at least one term. The padding may be negative.
void convolve_floats(const Convolution& shape, const float* input, const float* filters,
                     const float* bias, float* output);

}  // namespace limpid::kernels
