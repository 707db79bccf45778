#include <resnet/image.h>

#include <resnet/orientation.h>

#include <fmt/core.h>
#include <stb_image.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <fstream>
#include <sstream>
#include <stdexcept>

namespace resnet {
namespace {

using limpid::kFloat32;
using limpid::Tensor;

// The Catmull-Rom kernel, which is zero from a distance of 2 on.
Tensor cubic(const Tensor& distance) {
  const Tensor x = distance.abs().clamp_max(2);
  return where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2);
}

Tensor triangle(const Tensor& distance) { return 1 - distance.abs().clamp_max(1); }

// Resizes the last dimension to `length` and keeps the middle `kept`, as one matrix product. Pixels
// outside the crop are never made, so a long, thin image costs no more than a square one.
Tensor resize_and_crop(const Tensor& image, int64_t length, int64_t kept, bool bilinear) {
  const int64_t old_length = image.size(-1);
  const double scale = static_cast<double>(old_length) / length;
  const double spread = std::max(scale, 1.0);  // Shrinking widens the kernel, or it would alias.
  const double first = std::nearbyint((length - kept) / 2.0);
  const auto begin = std::max<int64_t>(first * scale - 2 * spread, 0);
  const auto end = std::min<int64_t>((first + kept) * scale + 2 * spread + 1, old_length);

  const Tensor sources = limpid::arange(begin, end, limpid::kFloat64) + 0.5;
  const Tensor targets = (limpid::arange(kept, limpid::kFloat64) + first + 0.5) * scale;
  const Tensor weights = (bilinear ? triangle : cubic)((sources.unsqueeze(1) - targets) / spread);
  weights.div_(weights.sum({0}));
  const Tensor resized = matmul(image.slice(-1, begin, end).to(kFloat32), weights.to(kFloat32));
  return resized.round_().clamp_(0, 255);  // Training saw bytes after each pass.
}

Tensor upright(Tensor image, int orientation) {
  if (orientation > 4) image = image.transpose(1, 2);
  const limpid::Dims flipped[]{{}, {2}, {1, 2}, {1}};
  return image.flip(flipped[(orientation - 1) % 4]);
}

std::string contents_of(const std::filesystem::path& path) {
  if (file_size(path) > INT_MAX) throw std::runtime_error(path.string() + ": expected under 2 GB");
  std::ostringstream bytes;
  if (bytes << std::ifstream(path, std::ios::binary).rdbuf()) return std::move(bytes).str();
  throw std::runtime_error(path.string() + ": the file is empty, or cannot be read");
}

}  // namespace

Tensor read_image(const std::filesystem::path& path) {
  const std::string file = contents_of(path);
  int width = 0, height = 0, channels = 0;
  stbi_uc* bytes = stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                                         static_cast<int>(file.size()), &width, &height, &channels,
                                         STBI_rgb_alpha);
  if (bytes == nullptr) {
    throw std::runtime_error(
        fmt::format("{}: expected a JPEG or PNG image: {}", path.string(), stbi_failure_reason()));
  }
  const Tensor pixels =
      limpid::from_blob(bytes, {height, width, 4}, stbi_image_free, limpid::kUInt8)
          .permute({2, 0, 1});
  if (pixels.numel() == 0) throw std::runtime_error(path.string() + ": the image has no pixels");
  const Tensor colour = pixels.slice(0, 0, 3);
  if (const Tensor alpha = pixels[3]; (alpha < 255).any().item<bool>()) {
    colour.copy_((255 - (255 - colour) * (alpha / 255.0)).round_());
  }
  return upright(colour, orientation_of(file));
}

Tensor Preprocessing::apply(const Tensor& image) const {
  const int64_t height = image.size(1), width = image.size(2), shorter = std::min(height, width);
  const auto target = static_cast<int64_t>(size / crop_fraction);
  const auto resized = [&](int64_t side) { return squash ? target : target * side / shorter; };
  Tensor x = resize_and_crop(image, resized(width), size, bilinear);
  x = resize_and_crop(x.transpose(1, 2), resized(height), size, bilinear).transpose(1, 2);
  x.div_(255)
      .sub_(limpid::tensor(mean).view({3, 1, 1}))
      .div_(limpid::tensor(deviation).view({3, 1, 1}));
  return x.contiguous().unsqueeze(0);
}

}  // namespace resnet
