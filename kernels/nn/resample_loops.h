// The vector loops of the interpolations. All are single-threaded.
#pragma once

#include "kernels/runtime/level.h"
#include "ops/nn/grid_axis.h"

namespace limpid::kernels {

using std::int64_t;

/// The tables of `ops::Resample`, whose indexes have been checked.
template <class T>
struct Filter {
  const int64_t* index;
  const T* weight;
  int64_t results, taps;
};

template <class T>
struct FilterLoops {
  /// The slices and the results have `width` elements each.
  void (*gather)(const Filter<T>& filter, int64_t width, const T* slices, T* results);
  /// Adds to the slices.
  void (*scatter)(const Filter<T>& filter, int64_t width, const T* results, T* slices);
};

/// One contiguous image or volume, whose sides are exact as floats and whose channels have fewer
/// than 2^31 elements each.
struct Sampled {
  const float* elements;
  int64_t channels, rank;
  ops::GridAxis axes[3];
};

struct ResampleLoops {
  FilterLoops<float> floats;
  FilterLoops<double> doubles;
  /// Samples at `count` points of a contiguous grid. The results' channels lie `stride` apart.
  void (*sample)(const Sampled& image, const float* grid, int64_t count, float* results,
                 int64_t stride);

  template <Level>
  static const ResampleLoops& at();
};

}  // namespace limpid::kernels
