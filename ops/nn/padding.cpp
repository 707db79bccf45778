// Padding with a tensor's own elements, and the shuffles of pixels and channels.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/nn/spatial.h"

namespace limpid {

using namespace ops;

namespace {

// Gives the element that each place of a padded dimension shows.
using Border = Tensor (*)(int64_t size, int64_t before, int64_t after, const Tensor& like);

Tensor reflected(int64_t size, int64_t before, int64_t after, const Tensor& like) {
  require(before < size && after < size,
          "expected to reflect fewer than the {} elements of a dimension, got {} and {}", size,
          before, after);
  return (size - 1) - (indexes(-before, size + after, like).abs() - (size - 1)).abs();
}

Tensor replicated(int64_t size, int64_t before, int64_t after, const Tensor& like) {
  return indexes(-before, size + after, like).clamp(0, size - 1);
}

// What is cropped on one side does not come round on the other.
Tensor wrapped(int64_t size, int64_t before, int64_t after, const Tensor& like) {
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t kept = size - first + std::min<int64_t>(after, 0);
  require(before <= size && after <= size && kept > 0,
          "expected to wrap around the {} elements of a dimension at most once, got {} and {}",
          size, before, after);
  return indexes(-before - first, size + after - first, like).remainder(kept) + first;
}

Tensor pad_with(Border border, const Tensor& self, const Dims& amounts) {
  const int64_t rank = std::ssize(amounts) / 2;
  require(amounts.size() % 2 == 0 && rank >= 1 && rank <= 3,
          "expected a pair of amounts for each of 1 to 3 dimensions, got {}", amounts);
  require_spatial(self, rank);
  Tensor result = self;
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t size = self.size(-1 - d), before = amounts[2 * d], after = amounts[2 * d + 1];
    require(size > 0 && checked_sum(checked_sum(size, after), before) > 0,
            "padding sizes {} by {} leaves no element", self.sizes(), amounts);
    result = result.index_select(-1 - d, border(size, before, after, self));
  }
  return result;
}

Tensor pad_exactly(const char* name, int64_t rank, Border border, const Tensor& self,
                   const Dims& amounts) {
  return with_op_name(name, [&] {
    return pad_with(border, self, per_dimension("padding", amounts, 2 * rank, -INT32_MAX));
  });
}

// Splits the last three dimensions into the five of `parts`, and copies those in the given order.
Tensor reordered(const Tensor& self, const Dims& parts, const Dims& order) {
  const int64_t outer = self.dim() - 3;
  Dims sizes = self.sizes().slice(0, outer), dims;
  sizes.append(parts);
  for (int64_t d = 0; d < outer; ++d) dims.push_back(d);
  for (const int64_t d : order) dims.push_back(outer + d);
  return permute_copy(self.view(sizes), dims);
}

void require_images(const Tensor& self, int64_t factor) {
  require(self.dim() >= 3, "expected sizes [..., channels, height, width], got {}", self.sizes());
  require(factor > 0, "expected a factor of at least 1, got {}", factor);
}

}  // namespace

Tensor pad(const Tensor& self, const Dims& pad, std::string_view mode,
           std::optional<double> value) {
  return with_op_name("pad", [&] {
    if (mode == "constant") return constant_pad_nd(self, pad, value.value_or(0));
    require(mode == "reflect" || mode == "replicate" || mode == "circular",
            "expected a mode of 'constant', 'reflect', 'replicate' or 'circular', got '{}'", mode);
    require(value.value_or(0) == 0, "expected no value in the mode '{}', got {}", mode,
            value.value_or(0));
    return pad_with(mode == "reflect"    ? reflected
                    : mode == "circular" ? wrapped
                                         : replicated,
                    self, pad);
  });
}

Tensor reflection_pad1d(const Tensor& self, const Dims& padding) {
  return pad_exactly("reflection_pad1d", 1, reflected, self, padding);
}
Tensor reflection_pad2d(const Tensor& self, const Dims& padding) {
  return pad_exactly("reflection_pad2d", 2, reflected, self, padding);
}
Tensor reflection_pad3d(const Tensor& self, const Dims& padding) {
  return pad_exactly("reflection_pad3d", 3, reflected, self, padding);
}
Tensor replication_pad1d(const Tensor& self, const Dims& padding) {
  return pad_exactly("replication_pad1d", 1, replicated, self, padding);
}
Tensor replication_pad2d(const Tensor& self, const Dims& padding) {
  return pad_exactly("replication_pad2d", 2, replicated, self, padding);
}
Tensor replication_pad3d(const Tensor& self, const Dims& padding) {
  return pad_exactly("replication_pad3d", 3, replicated, self, padding);
}

Tensor pixel_shuffle(const Tensor& self, int64_t upscale_factor) {
  return with_op_name("pixel_shuffle", [&] {
    const int64_t r = upscale_factor;
    require_images(self, r);
    require(self.size(-3) % checked_product(r, r) == 0,
            "expected channels that divide by {}, got sizes {}", r * r, self.sizes());
    const Dims parts{self.size(-3) / (r * r), r, r, self.size(-2), self.size(-1)};
    return reordered(self, parts, {0, 3, 1, 4, 2}).flatten(-2).flatten(-3, -2);
  });
}

Tensor pixel_unshuffle(const Tensor& self, int64_t downscale_factor) {
  return with_op_name("pixel_unshuffle", [&] {
    const int64_t r = downscale_factor;
    require_images(self, r);
    require(self.size(-2) % r == 0 && self.size(-1) % r == 0,
            "expected a height and a width that divide by {}, got sizes {}", r, self.sizes());
    const Dims parts{self.size(-3), self.size(-2) / r, r, self.size(-1) / r, r};
    return reordered(self, parts, {0, 2, 4, 1, 3}).flatten(-5, -3);
  });
}

Tensor channel_shuffle(const Tensor& self, int64_t groups) {
  return with_op_name("channel_shuffle", [&] {
    require(self.dim() >= 3 && groups > 0 && self.size(1) % groups == 0,
            "expected sizes [batch, channels, ...] whose channels divide among {} groups, got {}",
            groups, self.sizes());
    return transpose_copy(self.unflatten(1, {groups, self.size(1) / groups}), 1, 2).flatten(1, 2);
  });
}

void declare_padding() {
  declare_composite("pad(Tensor self, int[] pad, str mode='constant', float? value=None) -> Tensor",
                    pad);
  const std::string padded = "(Tensor self, int[] padding) -> Tensor";
  declare_composite("reflection_pad1d" + padded, reflection_pad1d);
  declare_composite("reflection_pad2d" + padded, reflection_pad2d);
  declare_composite("reflection_pad3d" + padded, reflection_pad3d);
  declare_composite("replication_pad1d" + padded, replication_pad1d);
  declare_composite("replication_pad2d" + padded, replication_pad2d);
  declare_composite("replication_pad3d" + padded, replication_pad3d);
  declare_composite("pixel_shuffle(Tensor self, int upscale_factor) -> Tensor", pixel_shuffle);
  declare_composite("pixel_unshuffle(Tensor self, int downscale_factor) -> Tensor",
                    pixel_unshuffle);
  declare_composite("channel_shuffle(Tensor self, int groups) -> Tensor", channel_shuffle);
}

}  // namespace limpid
