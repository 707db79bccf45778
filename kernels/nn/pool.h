// Pooling over `planes` contiguous planes. Results do not depend on the number of threads.
#pragma once

#include "kernels/nn/conv_geometry.h"

#include <vector>

namespace limpid::kernels {

/// Writes each window's maximum, or its place in the plane, or both; a null target is left out.
/// The first of equal maxima wins, and the last NaN. T is float, double or int64_t.
template <class T>
void max_pool(const Window& window, int64_t planes, const T* input, T* maxima, int64_t* places);

/// The inputs [begin, end) that one output averages along one axis, and its factor of the divisor.
struct Span {
  int64_t begin, end, divisor;
};

struct Averaging {
  int64_t in_height, in_width;
  std::vector<Span> rows, cols;
};

/// The spans of a sliding window. They count the padding in their divisors if asked to.
std::vector<Span> sliding_spans(const Axis& axis, bool counts_padding);
/// The `out` spans of nearly equal length that cover `in` inputs.
std::vector<Span> adaptive_spans(int64_t in, int64_t out);

/// The volumes of an adaptive pooling, with the spans along each of their sides.
struct AdaptiveVolumes {
  int64_t count, depth, height, width;
  std::vector<Span> slices, rows, cols;
};

/// Writes the place of each maximum in its volume. The first NaN wins, or else the first of equals.
template <class T>
void adaptive_max_pool(const AdaptiveVolumes& shape, const T* input, int64_t* places);

/// T is float, double or int64_t, whose division truncates.
template <class T>
void average_pool(const Averaging& shape, int64_t planes, const T* input, T* output);

template <class T>
void average_pool_backward(const Averaging& shape, int64_t planes, const T* output_grad,
                           T* input_grad);

}  // namespace limpid::kernels
