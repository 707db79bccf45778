// What the layers on signals, images and volumes share. Their input is [batch, channels, ...], with
// `rank` spatial dimensions at the end, and most take one without the batch too.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::ops {

/// A list such as `stride`, with a number for each spatial dimension. One number serves for all.
Dims per_dimension(const char* name, const Dims& given, int64_t rank, int64_t least);

void require_spatial(const Tensor& input, int64_t rank);
/// `input` with a batch of one if it has none.
Tensor with_batch(const Tensor& input, int64_t rank);
/// `result` without that batch, if `with_batch` gave one to `input`.
Tensor batched_like(const Tensor& result, const Tensor& input, int64_t rank);

/// The int64 numbers from `start` up to `end`, on the device of `like`.
Tensor indexes(int64_t start, int64_t end, const Tensor& like);

/// `x` with zeros before and after along `dim`. A negative amount crops.
Tensor padded_along(const Tensor& x, int64_t dim, int64_t before, int64_t after);

/// A window that slides along one dimension. Tap t at position p reads element
/// `p * stride + t * dilation - padding`, or zero if there is none.
struct Slide {
  int64_t taps, stride, padding, dilation;

  int64_t extent() const { return dilation * (taps - 1) + 1; }
  /// Throws if the window does not fit.
  int64_t positions(int64_t size) const;
  /// Replaces dimension `dim` by two: the taps and the positions.
  Tensor gather(const Tensor& x, int64_t dim) const;
  /// The transpose of `gather`, which adds each tap to its place among `size` elements.
  Tensor scatter(const Tensor& windows, int64_t dim, int64_t size) const;
};

/// A Slide for each spatial dimension, from lists that are still to be checked.
std::vector<Slide> slides(int64_t rank, const Dims& kernel_size, const Dims& stride,
                          const Dims& padding, const Dims& dilation);

}  // namespace limpid::ops
