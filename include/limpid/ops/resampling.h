// What the interpolations come down to.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// From [outer, size, inner] to [outer, results, inner]. Result r is the sum of the slices that row
/// r of `index` names, each times its `weight`. Both tables are [results, taps].
struct Resample {
  static constexpr auto schema = "resample(Tensor self, Tensor index, Tensor weight) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// The gradient of `resample`: each result's slice is added, weighted, to the slices that it names.
struct ResampleBackward {
  static constexpr auto schema =
      "resample_backward(Tensor grad, Tensor index, Tensor weight, int size) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  int64_t size;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// `grid_sampler`, on images or volumes.
struct GridSample {
  static constexpr auto schema =
      "_grid_sample(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool "
      "align_corners) -> Tensor";
  int64_t interpolation_mode, padding_mode;
  bool align_corners;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
