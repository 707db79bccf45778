// Reading images and volumes at given points. A point has a few taps along each dimension, and its
// value is a sum over their combinations.
#include "ops/composite.h"
#include "ops/nn/cubic.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

enum Interpolation : std::uint8_t { kLinear, kNearest, kCubic };
enum Padding : std::uint8_t { kZeros, kBorder, kReflection };

// One of the elements that each point reads. All are [batch, 1, points].
struct Tap {
  Tensor index, weight, is_outside;
};

struct Axis {
  int64_t size, padding;
  bool align_corners;

  // From [-1, 1] to a place among the elements.
  Tensor place_of(const Tensor& coordinate) const {
    return align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  }

  Tensor padded(const Tensor& place) const {
    if (padding == kZeros) return place;
    const int64_t span = align_corners ? size - 1 : size;
    if (padding == kBorder || span == 0) return place.clamp(0, size - 1);
    const double edge = align_corners ? 0 : -0.5;
    const Tensor phase = (place - edge).abs().remainder(2 * span);
    return (where(phase > span, 2 * span - phase, phase) + edge).clamp(0, size - 1);
  }

  Tap tap(const Tensor& whole, const Tensor& weight) const {
    const Tensor index = whole.clamp(-1, size).to(kInt64), inside = index.clamp(0, size - 1);
    return {inside, weight, index != inside};
  }

  std::vector<Tap> taps(const Tensor& coordinate, int64_t interpolation) const {
    const Tensor place =
        interpolation == kCubic ? place_of(coordinate) : padded(place_of(coordinate));
    if (interpolation == kNearest) return {tap(place.round(), ones_like(place))};
    const Tensor before = place.detach().floor(), part = place - before;
    if (interpolation == kLinear) return {tap(before, 1 - part), tap(before + 1, part)};
    return {tap(padded(before - 1), cubic_weight(part + 1)),
            tap(padded(before), cubic_weight(part)),
            tap(padded(before + 1), cubic_weight(1 - part)),
            tap(padded(before + 2), cubic_weight(2 - part))};
  }
};

std::vector<Tap> combined(const std::vector<Tap>& outer, const std::vector<Tap>& inner,
                          int64_t inner_size) {
  if (outer.empty()) return inner;
  std::vector<Tap> taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) {
      taps.push_back({b.index.add(a.index, inner_size), a.weight * b.weight,
                      a.is_outside.logical_or(b.is_outside)});
    }
  }
  return taps;
}

Tensor sample(const Tensor& input, const Tensor& grid, int64_t interpolation, int64_t padding,
              bool align_corners, int64_t rank) {
  require(input.dim() == rank + 2 && product(input.sizes().slice(2)) > 0,
          "expected sizes [batch, channels] and {} more that are at least 1, got {}", rank,
          input.sizes());
  require(grid.dim() == rank + 2 && grid.size(0) == input.size(0) && grid.size(-1) == rank,
          "expected a grid of {} dimensions and sizes [{}, ..., {}], got {}", rank + 2,
          input.size(0), rank, grid.sizes());
  require_one_dtype(input, {grid});
  require(
      interpolation >= kLinear && interpolation <= (rank == 2 ? kCubic : kNearest),
      "expected an interpolation_mode of 0 (linear), 1 (nearest) or for images 2 (cubic), got {}",
      interpolation);
  require(padding >= kZeros && padding <= kReflection,
          "expected a padding_mode of 0 (zeros), 1 (border) or 2 (reflection), got {}", padding);
  const Tensor planes = precise_floats(input).flatten(2);
  const Tensor points = precise(grid).flatten(1, rank).unsqueeze(1);
  std::vector<Tap> taps;
  for (int64_t d = 0; d < rank; ++d) {
    const Axis axis{input.size(d + 2), padding, align_corners};
    taps = combined(taps, axis.taps(points.select(3, rank - 1 - d), interpolation), axis.size);
  }
  const Dims sizes{input.size(0), input.size(1), points.size(2)};
  Tensor sum;
  for (const Tap& tap : taps) {
    const Tensor values = planes.gather(2, tap.index.expand(sizes)).masked_fill(tap.is_outside, 0);
    sum = sum.defined() ? addcmul(sum, values, tap.weight) : values * tap.weight;
  }
  return sum.to(input.dtype()).contiguous().unflatten(2, grid.sizes().slice(1, rank));
}

}  // namespace

Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                    int64_t padding_mode, bool align_corners) {
  return with_op_name("grid_sampler", [&] {
    return sample(input, grid, interpolation_mode, padding_mode, align_corners,
                  input.dim() > 4 ? 3 : 2);
  });
}

Tensor grid_sampler_2d(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                       int64_t padding_mode, bool align_corners) {
  return with_op_name("grid_sampler_2d", [&] {
    return sample(input, grid, interpolation_mode, padding_mode, align_corners, 2);
  });
}

Tensor grid_sampler_3d(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                       int64_t padding_mode, bool align_corners) {
  return with_op_name("grid_sampler_3d", [&] {
    return sample(input, grid, interpolation_mode, padding_mode, align_corners, 3);
  });
}

Tensor affine_grid_generator(const Tensor& theta, const Dims& size, bool align_corners) {
  return with_op_name("affine_grid_generator", [&] {
    const int64_t rank = std::ssize(size) - 2;
    require(rank == 2 || rank == 3, "expected a size of 4 or 5 numbers, got {}", size);
    require(theta.sizes() == Dims{size[0], rank, rank + 1},
            "expected a theta of sizes [{}, {}, {}], got {}", size[0], rank, rank + 1,
            theta.sizes());
    const Tensor maps = precise_floats(theta);
    Dims sides = size.slice(2);
    std::vector<Tensor> coordinates;
    for (int64_t d = rank; d-- > 0;) {
      const double end = sides[d] <= 1 ? 0 : align_corners ? 1 : 1 - 1.0 / sides[d];
      Dims along = Dims::filled(rank, 1);
      along[d] = sides[d];
      coordinates.push_back(
          linspace(-end, end, sides[d], maps.options()).view(along).expand(sides));
    }
    coordinates.push_back(maps.new_ones(sides));
    const Tensor points = stack(coordinates, -1).flatten(0, -2);
    return matmul(points, maps.mT()).to(theta.dtype()).unflatten(1, sides);
  });
}

void declare_grid_sampling() {
  const std::string sampled =
      "(Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners)"
      " -> Tensor";
  declare_composite("grid_sampler" + sampled, grid_sampler);
  declare_composite("grid_sampler_2d" + sampled, grid_sampler_2d);
  declare_composite("grid_sampler_3d" + sampled, grid_sampler_3d);
  declare_composite("affine_grid_generator(Tensor theta, int[] size, bool align_corners) -> Tensor",
                    affine_grid_generator);
}

}  // namespace limpid
