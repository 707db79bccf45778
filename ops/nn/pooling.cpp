// Pooling of signals and volumes, by that of images.
//
// A signal is an image of one row. A volume is pooled in two steps: each slice as an image, and
// then along the depth, as an image with a row for each slice.
#include <limpid/ops/conv_pool.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "ops/composite.h"
#include "ops/nn/spatial.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

// The window of one step.
struct Window {
  Dims size, stride, padding, dilation;

  Window(const Slide& down, const Slide& across)
      : size{down.taps, across.taps},
        stride{down.stride, across.stride},
        padding{down.padding, across.padding},
        dilation{down.dilation, across.dilation} {}

  Tensor maxima(const Tensor& images, bool ceil_mode) const {
    return max_pool2d(images, size, stride, padding, dilation, ceil_mode);
  }
  Tensor places(const Tensor& images, bool ceil_mode) const {
    return call(MaxPool2dIndices{size, stride, padding, dilation, ceil_mode}, images);
  }
  Tensor means(const Tensor& images, bool ceil_mode, bool counts_padding,
               std::optional<int64_t> divisor = {}) const {
    return avg_pool2d(images, size, stride, padding, ceil_mode, counts_padding, divisor);
  }
};

constexpr Slide kUnpooled{1, 1, 0, 1};

Window signal_window(const Dims& size, const Dims& stride, const Dims& padding,
                     const Dims& dilation = 1) {
  return {kUnpooled, slides(1, size, stride.empty() ? size : stride, padding, dilation)[0]};
}

struct VolumeWindows {
  Window of_slices, of_depth;
};

VolumeWindows volume_windows(const Dims& size, const Dims& stride, const Dims& padding,
                             const Dims& dilation = 1) {
  const auto sides = slides(3, size, stride.empty() ? size : stride, padding, dilation);
  return {{sides[1], sides[2]}, {sides[0], kUnpooled}};
}

Tensor as_row(const Tensor& signals) {
  require_spatial(signals, 1);
  return signals.unsqueeze(-2);
}

// Gives [batch * channels, depth, height, width].
Tensor as_slices(const Tensor& volumes) { return with_batch(volumes, 3).flatten(0, 1); }
Tensor as_rows_of_depth(const Tensor& slices) { return slices.flatten(2).unsqueeze(1); }

// The result of the second step, with the batch of `volumes` and the sides that `slices` have.
Tensor as_volumes(const Tensor& rows, const Tensor& slices, const Tensor& volumes) {
  Dims sizes = volumes.sizes().slice(0, volumes.dim() - 3);
  sizes.append(Dims{rows.size(2), slices.size(2), slices.size(3)});
  return rows.view(sizes);
}

TensorPair adaptive_maxima(const Tensor& self, const Dims& output_size, int64_t rank) {
  const Dims sides = per_dimension("output_size", output_size, rank, 1);
  const Tensor places = call(AdaptiveMaxPoolIndices{sides}, self);
  return {self.flatten(-rank).gather(-1, places.flatten(-rank)).unflatten(-1, sides), places};
}

Tensor unpool(const Tensor& self, const Tensor& indices, const Dims& output_size, int64_t rank) {
  require_spatial(self, rank);
  require(indices.sizes() == self.sizes(), "expected an index for each element of sizes {}, got {}",
          self.sizes(), indices.sizes());
  const Dims sides = per_dimension("output_size", output_size, rank, 0);
  Dims sizes = self.sizes().slice(0, self.dim() - rank);
  sizes.push_back(product(sides));
  return self.new_zeros(sizes)
      .scatter(-1, indices.flatten(-rank), self.flatten(-rank))
      .unflatten(-1, sides);
}

}  // namespace

Spec AdaptiveMaxPoolIndices::shape(Operands in) const {
  const int64_t rank = std::ssize(output_size);
  require(rank >= 1 && rank <= 3, "expected an output_size of 1 to 3 numbers, got {}", output_size);
  require_spatial(in[0], rank);
  require(product(in[0].sizes().slice(in[0].dim() - rank)) > 0,
          "expected at least 1 element to pool, got sizes {}", in[0].sizes());
  Dims sizes = in[0].sizes().slice(0, in[0].dim() - rank);
  sizes.append(per_dimension("output_size", output_size, rank, 1));
  return {sizes, kInt64};
}

// One dimension at a time, from the last, so that the first of equal maxima wins. A window that is
// shorter than the longest repeats its last element.
Tensor AdaptiveMaxPoolIndices::decompose(Operands in) const {
  const Tensor& self = in[0];
  const int64_t outer = self.dim() - std::ssize(output_size);
  Tensor values = self, places;
  int64_t inner = 1;
  for (int64_t dim = self.dim() - 1; dim >= outer; --dim) {
    const int64_t from = self.size(dim), to = output_size[dim - outer];
    const int64_t taps = from % to == 0 ? from / to : from / to + 2;
    const Tensor scaled = indexes(0, to, self).unsqueeze(1) * from;
    const Tensor first = scaled.div(to, "floor"), last = (scaled + (from - 1)).div(to, "floor");
    const Tensor table = minimum(first + indexes(0, taps, self), last);
    const auto [best, tap] =
        values.index_select(dim, table.flatten()).unflatten(dim, {to, taps}).max(dim + 1);
    Dims along = Dims::filled(self.dim() - dim, 1);
    along[0] = to;
    const Tensor winner = minimum(tap + first.view(along), last.view(along));
    places = places.defined() ? places.gather(dim, winner).add(winner, inner) : winner;
    values = best;
    inner *= from;
  }
  return places;
}

Tensor max_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return with_op_name("max_pool1d", [&] {
    const Window window = signal_window(kernel_size, stride, padding, dilation);
    return window.maxima(as_row(self), ceil_mode).squeeze(-2);
  });
}

Tensor max_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return with_op_name("max_pool3d", [&] {
    const auto [of_slices, of_depth] = volume_windows(kernel_size, stride, padding, dilation);
    const Tensor slices = of_slices.maxima(as_slices(self), ceil_mode);
    return as_volumes(of_depth.maxima(as_rows_of_depth(slices), ceil_mode), slices, self);
  });
}

TensorPair max_pool1d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                                   const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return with_op_name("max_pool1d_with_indices", [&] {
    const Window window = signal_window(kernel_size, stride, padding, dilation);
    const Tensor row = as_row(self);
    return TensorPair{window.maxima(row, ceil_mode).squeeze(-2),
                      window.places(row, ceil_mode).squeeze(-2)};
  });
}

TensorPair max_pool2d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                                   const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return with_op_name("max_pool2d_with_indices", [&] {
    return TensorPair{
        max_pool2d(self, kernel_size, stride, padding, dilation, ceil_mode),
        call(MaxPool2dIndices{kernel_size, stride, padding, dilation, ceil_mode}, self)};
  });
}

TensorPair max_pool3d_with_indices(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                                   const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return with_op_name("max_pool3d_with_indices", [&] {
    const auto [of_slices, of_depth] = volume_windows(kernel_size, stride, padding, dilation);
    const Tensor input = as_slices(self), slices = of_slices.maxima(input, ceil_mode);
    const Tensor starts = indexes(0, self.size(-3), self) * (self.size(-2) * self.size(-1));
    const Tensor in_volume = of_slices.places(input, ceil_mode) + starts.view({-1, 1, 1});
    const Tensor rows = as_rows_of_depth(slices), winners = of_depth.places(rows, ceil_mode);
    const Tensor places = in_volume.flatten(1).gather(1, winners.flatten(1)).view(winners.sizes());
    return TensorPair{as_volumes(of_depth.maxima(rows, ceil_mode), slices, self),
                      as_volumes(places, slices, self)};
  });
}

Tensor max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                        const Dims& kernel_size, const Dims& stride,
                                        const Dims& padding, const Dims& dilation, bool ceil_mode,
                                        const Tensor& indices) {
  return with_op_name("max_pool2d_with_indices_backward", [&] {
    const MaxPool2d forward{kernel_size, stride, padding, dilation, ceil_mode};
    const Dims pooled = forward.shape(detail::Borrowed(self)).sizes;
    require(grad_output.sizes() == pooled && indices.sizes() == pooled,
            "expected a gradient and indices of sizes {}, got {} and {}", pooled,
            grad_output.sizes(), indices.sizes());
    const Tensor grad = precise_floats(grad_output).flatten(-2);
    Dims planes = grad.sizes();
    planes.back() = self.size(-2) * self.size(-1);
    const Tensor sums = grad.new_zeros(planes).scatter_add_(-1, indices.flatten(-2), grad);
    return sums.view(self.sizes()).to(grad_output.dtype());
  });
}

Tensor max_unpool2d(const Tensor& self, const Tensor& indices, const Dims& output_size) {
  return with_op_name("max_unpool2d", [&] { return unpool(self, indices, output_size, 2); });
}

Tensor max_unpool3d(const Tensor& self, const Tensor& indices, const Dims& output_size,
                    const Dims& /*stride*/, const Dims& /*padding*/) {
  return with_op_name("max_unpool3d", [&] { return unpool(self, indices, output_size, 3); });
}

Tensor avg_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad) {
  return with_op_name("avg_pool1d", [&] {
    const Window window = signal_window(kernel_size, stride, padding);
    return window.means(as_row(self), ceil_mode, count_include_pad).squeeze(-2);
  });
}

Tensor avg_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return with_op_name("avg_pool3d", [&] {
    const auto [of_slices, of_depth] = volume_windows(kernel_size, stride, padding);
    const Tensor slices =
        of_slices.means(as_slices(precise_floats(self)), ceil_mode, count_include_pad,
                        divisor_override ? std::optional<int64_t>(1) : std::nullopt);
    const Tensor rows =
        of_depth.means(as_rows_of_depth(slices), ceil_mode, count_include_pad, divisor_override);
    return as_volumes(rows, slices, self).to(self.dtype());
  });
}

Tensor avg_pool2d_backward(const Tensor& grad_output, const Tensor& self, const Dims& kernel_size,
                           const Dims& stride, const Dims& padding, bool ceil_mode,
                           bool count_include_pad, std::optional<int64_t> divisor_override) {
  return call(AvgPool2dBackward{self.sizes(), kernel_size, stride, padding, ceil_mode,
                                count_include_pad, divisor_override},
              grad_output);
}

Tensor adaptive_avg_pool1d(const Tensor& self, const Dims& output_size) {
  return with_op_name("adaptive_avg_pool1d", [&] {
    const int64_t size = per_dimension("output_size", output_size, 1, 0)[0];
    return adaptive_avg_pool2d(as_row(self), {1, size}).squeeze(-2);
  });
}

Tensor adaptive_avg_pool3d(const Tensor& self, const Dims& output_size) {
  return with_op_name("adaptive_avg_pool3d", [&] {
    const Dims sides = per_dimension("output_size", output_size, 3, 1);
    require_spatial(self, 3);
    if (sides == Dims{1, 1, 1} && self.numel() > 0) return self.mean({-3, -2, -1}, true);
    const Tensor slices = adaptive_avg_pool2d(as_slices(precise(self)), sides.slice(1));
    const Tensor rows =
        adaptive_avg_pool2d(as_rows_of_depth(slices), {sides[0], sides[1] * sides[2]});
    return as_volumes(rows, slices, self).to(self.dtype());
  });
}

TensorPair adaptive_max_pool1d(const Tensor& self, const Dims& output_size) {
  return with_op_name("adaptive_max_pool1d", [&] { return adaptive_maxima(self, output_size, 1); });
}
TensorPair adaptive_max_pool2d(const Tensor& self, const Dims& output_size) {
  return with_op_name("adaptive_max_pool2d", [&] { return adaptive_maxima(self, output_size, 2); });
}
TensorPair adaptive_max_pool3d(const Tensor& self, const Dims& output_size) {
  return with_op_name("adaptive_max_pool3d", [&] { return adaptive_maxima(self, output_size, 3); });
}

void declare_pooling() {
  declare<AdaptiveMaxPoolIndices>();
  const std::string window =
      "(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], ";
  const std::string maxima = window + "int[] dilation=[1], bool ceil_mode=False) -> ";
  const std::string means = window + "bool ceil_mode=False, bool count_include_pad=True";
  const std::string adaptive = "(Tensor self, int[] output_size) -> ";
  const char* pair = "(Tensor, Tensor)";
  declare_composite("max_pool1d" + maxima + "Tensor", max_pool1d);
  declare_composite("max_pool3d" + maxima + "Tensor", max_pool3d);
  declare_composite("max_pool1d_with_indices" + maxima + pair, max_pool1d_with_indices);
  declare_composite("max_pool2d_with_indices" + maxima + pair, max_pool2d_with_indices);
  declare_composite("max_pool3d_with_indices" + maxima + pair, max_pool3d_with_indices);
  declare_composite("avg_pool1d" + means + ") -> Tensor", avg_pool1d);
  declare_composite("avg_pool3d" + means + ", int? divisor_override=None) -> Tensor", avg_pool3d);
  declare_composite("adaptive_avg_pool1d" + adaptive + "Tensor", adaptive_avg_pool1d);
  declare_composite("_adaptive_avg_pool2d" + adaptive + "Tensor", adaptive_avg_pool2d);
  declare_composite("adaptive_avg_pool3d" + adaptive + "Tensor", adaptive_avg_pool3d);
  declare_composite("_adaptive_avg_pool3d" + adaptive + "Tensor", adaptive_avg_pool3d);
  declare_composite("adaptive_max_pool1d" + adaptive + pair, adaptive_max_pool1d);
  declare_composite("adaptive_max_pool2d" + adaptive + pair, adaptive_max_pool2d);
  declare_composite("adaptive_max_pool3d" + adaptive + pair, adaptive_max_pool3d);
  declare_composite(
      "_adaptive_avg_pool2d_backward(Tensor grad_output, Tensor self) -> Tensor",
      +[](const Tensor& grad_output, const Tensor& self) {
        return call(AdaptiveAvgPool2dBackward{self.sizes()}, grad_output);
      });
  declare_composite(
      "max_pool2d_with_indices_backward(Tensor grad_output, Tensor self, int[] kernel_size,"
      " int[] stride, int[] padding, int[] dilation, bool ceil_mode, Tensor indices) -> Tensor",
      max_pool2d_with_indices_backward);
  declare_composite("max_unpool2d(Tensor self, Tensor indices, int[] output_size) -> Tensor",
                    max_unpool2d);
  declare_composite(
      "max_unpool3d(Tensor self, Tensor indices, int[] output_size, int[] stride, int[] padding)"
      " -> Tensor",
      max_unpool3d);
}

}  // namespace limpid
