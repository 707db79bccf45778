// Reading images and volumes at given points. A point has a few taps along each dimension, and its
// value is a sum over their combinations.
#include "ops/nn/grid_sampling.h"

#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/nn/grid_axis.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

// One of the elements that each point reads. All are [batch, 1, points].
struct Tap {
  Tensor index, weight, is_outside;
};
using Taps = std::vector<Tap>;

Taps combined(const Taps& outer, const Taps& inner, int64_t inner_size) {
  if (outer.empty()) return inner;
  Taps taps;
  for (const Tap& a : outer) {
    for (const Tap& b : inner) {
      taps.push_back({b.index.add(a.index, inner_size), a.weight * b.weight,
                      a.is_outside.logical_or(b.is_outside)});
    }
  }
  return taps;
}

// The derivative of `cubic_weight`, up to a distance of 2.
Tensor cubic_slope(const Tensor& d) {
  constexpr double a = kCubicSlope;
  const Tensor near = (d * (3 * (a + 2)) - 2 * (a + 3)) * d,
               far = (d * (3 * a) - 10 * a) * d + 8 * a;
  return where(d <= 1, near, far);
}

// The points of a grid, with their taps along each dimension.
class Points {
 public:
  Points(const GridSample& op, const Dims& input_sizes, const Tensor& grid) {
    const int64_t rank = grid.size(-1);
    const Tensor points = precise(grid).flatten(1, rank).unsqueeze(1);
    sizes_ = {input_sizes[0], input_sizes[1], points.size(2)};
    for (int64_t d = 0; d < rank; ++d) {
      const GridAxis axis{input_sizes[d + 2], op.interpolation_mode, op.padding_mode,
                          op.align_corners};
      Side& side = sides_.emplace_back(Side{axis, points.select(3, rank - 1 - d)});
      axis.for_each_tap(side.coordinates, [&](const Tensor& place, const Tensor& weight) {
        const Tensor index = place.clamp(-1, axis.size).to(kInt64),
                     inside = index.clamp(0, axis.size - 1);
        side.taps.push_back({inside, weight, index != inside});
      });
      taps_ = combined(taps_, side.taps, axis.size);
    }
  }

  // The planes are [batch, channels, elements], and the samples [batch, channels, points].
  Tensor sample(const Tensor& planes) const {
    Tensor sum;
    for (const Tap& tap : taps_) {
      const Tensor values = planes.gather(2, tap.index.expand(sizes_));
      add_product(sum, values.masked_fill(tap.is_outside, 0), tap.weight);
    }
    return sum;
  }

  Tensor to_planes(const Tensor& grad, int64_t elements) const {
    Tensor sum = grad.new_zeros({sizes_[0], sizes_[1], elements + 1});
    for (const Tap& tap : taps_) {  // What falls outside goes to the further element.
      sum.scatter_add_(2, tap.index.masked_fill(tap.is_outside, elements).expand(sizes_),
                       grad * tap.weight);
    }
    return constant_pad_nd(sum, {0, -1});
  }

  // From the last dimension to the first, each tap's share of the gradient is summed over that
  // dimension's taps: with their slopes for its own coordinate, and with their weights for others.
  Tensor to_grid(const Tensor& grad, const Tensor& planes) const {
    std::vector<Tensor> shares, gradients;
    for (const Tap& tap : taps_) {
      const Tensor values = planes.gather(2, tap.index.expand(sizes_));
      shares.push_back((values * grad).sum(1, true).masked_fill(tap.is_outside, 0));
    }
    for (std::size_t d = sides_.size(); d-- > 0;) {
      std::vector<Tensor> sums = summed(shares, sides_[d].slopes());
      for (std::size_t other = d; other-- > 0;) sums = summed(sums, sides_[other].weights());
      gradients.push_back(sums[0]);
      if (d > 0) shares = summed(shares, sides_[d].weights());
    }
    return stack(gradients, -1);
  }

 private:
  struct Side {
    GridAxis axis;
    Tensor coordinates;
    Taps taps;

    std::vector<Tensor> weights() const {
      std::vector<Tensor> all;
      all.reserve(taps.size());
      for (const Tap& tap : taps) all.push_back(tap.weight);
      return all;
    }

    // The derivatives of the weights with respect to the coordinate.
    std::vector<Tensor> slopes() const {
      const Tensor place = axis.place_of(coordinates);
      if (axis.interpolation == GridAxis::kCubic) {
        const Tensor part = place - place.floor();
        std::vector<Tensor> all;
        for (int step = -1; step <= 2; ++step) {
          all.push_back(cubic_slope(step > 0 ? step - part : part - step) *
                        (step > 0 ? -0.5 : 0.5) * axis.span());
        }
        return all;
      }
      Tensor slope = ones_like(place) * axis.span() / 2;
      if (axis.padding == GridAxis::kReflection && axis.span() > 0) {
        const Tensor offset = place - axis.first_edge(), forward = slope * offset.sign(),
                     back = -forward;
        slope = where(offset.abs().remainder(2 * axis.span()) > axis.span(), back, forward);
      }
      if (axis.padding != GridAxis::kZeros) {
        const Tensor padded = axis.padded(place), is_first = padded <= 0;
        slope = slope.masked_fill(is_first | (padded >= axis.size - 1), 0);
      }
      return {-slope, slope};
    }
  };

  static void add_product(Tensor& sum, const Tensor& x, const Tensor& y) {
    sum = sum.defined() ? addcmul(sum, x, y) : x * y;
  }

  // Each run of as many terms as there are factors becomes one.
  static std::vector<Tensor> summed(const std::vector<Tensor>& terms,
                                    const std::vector<Tensor>& factors) {
    std::vector<Tensor> sums(terms.size() / factors.size());
    for (std::size_t i = 0; i < terms.size(); ++i)
      add_product(sums[i / factors.size()], terms[i], factors[i % factors.size()]);
    return sums;
  }

  Dims sizes_;
  std::vector<Side> sides_;
  Taps taps_;
};

void require_images(const Tensor& input, int64_t rank) {
  require(input.dim() == rank + 2 && product(input.sizes().slice(2)) > 0,
          "expected sizes [batch, channels] and {} more that are at least 1, got {}", rank,
          input.sizes());
}

Tensor sample(const Tensor& input, const Tensor& grid, int64_t interpolation, int64_t padding,
              bool align_corners, int64_t rank) {
  require_images(input, rank);
  return call(GridSample{interpolation, padding, align_corners}, input, grid);
}

}  // namespace

Spec GridSample::shape(Operands in) const {
  const Tensor &input = in[0], &grid = in[1];
  const int64_t rank = input.dim() > 4 ? 3 : 2;
  require_images(input, rank);
  require(grid.dim() == rank + 2 && grid.size(0) == input.size(0) && grid.size(-1) == rank,
          "expected a grid of {} dimensions and sizes [{}, ..., {}], got {}", rank + 2,
          input.size(0), rank, grid.sizes());
  require_one_dtype(input, in);
  require_floating(input);
  require(
      interpolation_mode >= GridAxis::kLinear &&
          interpolation_mode <= (rank == 2 ? GridAxis::kCubic : GridAxis::kNearest),
      "expected an interpolation_mode of 0 (linear), 1 (nearest) or for images 2 (cubic), got {}",
      interpolation_mode);
  require(padding_mode >= GridAxis::kZeros && padding_mode <= GridAxis::kReflection,
          "expected a padding_mode of 0 (zeros), 1 (border) or 2 (reflection), got {}",
          padding_mode);
  Dims sizes = input.sizes().slice(0, 2);
  sizes.append(grid.sizes().slice(1, rank));
  return {sizes, input.dtype()};
}

Tensor GridSample::decompose(Operands in) const {
  const Points points(*this, in[0].sizes(), in[1]);
  return points.sample(precise(in[0]).flatten(2))
      .to(in[0].dtype())
      .contiguous()
      .unflatten(2, in[1].sizes().slice(1, in[1].size(-1)));
}

std::array<Tensor, 2> ops::grid_sample_gradients(const GridSample& op, const Tensor& grad,
                                                 const Dims& input_sizes, const Tensor& input,
                                                 const Tensor& grid, std::array<bool, 2> wanted) {
  const Points points(op, input_sizes, grid);
  const Tensor samples = precise(grad).flatten(2);
  std::array<Tensor, 2> gradients;
  if (wanted[0])
    gradients[0] = points.to_planes(samples, product(input_sizes.slice(2))).reshape(input_sizes);
  if (wanted[1]) {
    gradients[1] = op.interpolation_mode == GridAxis::kNearest
                       ? zeros_like(grid)
                       : points.to_grid(samples, precise(input).flatten(2)).reshape(grid.sizes());
  }
  return gradients;
}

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
  declare<GridSample>();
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
