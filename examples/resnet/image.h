// From an image file to the input that a network was trained on.
#pragma once

#include <limpid/limpid.h>

#include <filesystem>

namespace resnet {

/// A JPEG, PNG or other file that stb_image reads, as uint8 [3, height, width]. Grey becomes RGB,
/// what is transparent is laid on white, and a photograph is turned upright.
limpid::Tensor read_image(const std::filesystem::path& path);

/// As timm's evaluation does it: a resize that makes the shorter side `size /
/// crop_fraction` long, a crop of the central square, and a normalisation of each channel.
struct Preprocessing {
  int64_t size;
  double crop_fraction;
  std::vector<double> mean, deviation;
  /// Otherwise the resize is bicubic.
  bool bilinear = false;
  /// Gives both sides that length.
  bool squash = false;

  /// From `read_image`'s result to float32 [1, 3, size, size].
  limpid::Tensor apply(const limpid::Tensor& image) const;
};

}  // namespace resnet
