// Functions that pad the last dimensions, or move elements between channels and pixels. A list of
// amounts has a pair for each padded dimension, starting from the last. A negative amount crops.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Pads in the mode "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& self, const Dims& pad, std::string_view mode = "constant",
           std::optional<double> value = {});
/// Pads signals with their mirror image.
Tensor reflection_pad1d(const Tensor& self, const Dims& padding);
/// Pads images with their mirror image.
Tensor reflection_pad2d(const Tensor& self, const Dims& padding);
/// Pads volumes with their mirror image.
Tensor reflection_pad3d(const Tensor& self, const Dims& padding);
/// Pads signals with copies of their edges.
Tensor replication_pad1d(const Tensor& self, const Dims& padding);
/// Pads images with copies of their edges.
Tensor replication_pad2d(const Tensor& self, const Dims& padding);
/// Pads volumes with copies of their edges.
Tensor replication_pad3d(const Tensor& self, const Dims& padding);
/// Turns [..., channels * r * r, height, width] into [..., channels, height * r, width * r].
Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor);
/// The inverse of `pixel_shuffle`.
Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor);
/// Splits the channels into groups, and takes one from each group in turn.
Tensor channel_shuffle(const Tensor& self, int64_t groups);

}  // namespace limpid
