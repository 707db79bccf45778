// Every convolution, as one of the three operators on images.
//
// A signal is an image of one row. A volume is a batch of images, one for each position of the
// window along the depth, whose channels are the volume's at each of the window's taps.
#include <limpid/ops/conv_pool.h>

#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/composite.h"
#include "ops/nn/norms.h"
#include "ops/nn/spatial.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

// The convolution in its plain direction, on batches. A transposed one runs it backwards.
class Convolution {
 public:
  Convolution(const Tensor& weight, int64_t rank, const Dims& stride, const Dims& padding,
              const Dims& dilation, int64_t groups)
      : weight_(weight), rank_(rank), planar_{{}, {}, {}, groups} {
    require(weight.dim() == rank + 2, "expected a weight of {} dimensions, got sizes {}", rank + 2,
            weight.sizes());
    require(groups > 0 && weight.size(0) % groups == 0,
            "expected a weight whose first size divides among {} groups, got sizes {}", groups,
            weight.sizes());
    slides_ = slides(rank, weight.sizes().slice(2), stride, padding, dilation);
    for (const Slide& side : {rank == 1 ? Slide{1, 1, 0, 1} : slides_[rank - 2], slides_.back()}) {
      planar_.stride.push_back(side.stride);
      planar_.padding.push_back(side.padding);
      planar_.dilation.push_back(side.dilation);
    }
  }

  const Slide& slide(int64_t d) const { return slides_[d]; }
  int64_t in_channels() const { return checked_product(weight_.size(1), planar_.groups); }

  Tensor forward(const Tensor& input, const Tensor& bias) const {
    require_channels(input, in_channels());
    for (int64_t d = 0; d < rank_; ++d) slides_[d].positions(input.size(d + 2));
    const Tensor result = call(planar_, as_images(input), filters(), bias);
    if (rank_ < 3) return rank_ == 1 ? result.squeeze(2) : result;
    const int64_t depth = slides_[0].positions(input.size(2));
    return transpose_copy(result.unflatten(0, {input.size(0), depth}), 1, 2);
  }

  Tensor to_input(const Tensor& grad, const Dims& sizes) const {
    require_channels(grad, weight_.size(0));
    const Tensor images = result_as_images(grad), weight = filters();
    const Dims planes{images.size(0), weight.size(1) * planar_.groups,
                      rank_ == 1 ? 1 : sizes[rank_], sizes.back()};
    const auto& [stride, padding, dilation, groups] = planar_;
    const Tensor result =
        call(Conv2dBackwardInput{planes, stride, padding, dilation, groups}, images, weight);
    if (rank_ < 3) return rank_ == 1 ? result.squeeze(2) : result;
    const Dims windows{sizes[0], grad.size(2), sizes[1], slides_[0].taps, sizes[3], sizes[4]};
    return slides_[0].scatter(result.view(windows).movedim(1, 3), 2, sizes[2]);
  }

  Tensor to_weight(const Tensor& grad, const Tensor& input) const {
    const auto& [stride, padding, dilation, groups] = planar_;
    return call(Conv2dBackwardWeight{filters().sizes(), stride, padding, dilation, groups},
                result_as_images(grad), as_images(input))
        .view(weight_.sizes());
  }

  // The window has further positions in an output padding of a stride or more. This gives how many
  // as amounts for `constant_pad_nd`, times `sign`.
  Dims further_positions(const Dims& output_padding, int64_t sign) const {
    Dims amounts;
    for (int64_t d = rank_; d-- > 0;) {
      amounts.append(Dims{0, sign * (output_padding[d] / slides_[d].stride)});
    }
    return amounts;
  }

 private:
  void require_channels(const Tensor& input, int64_t channels) const {
    require(input.size(1) == channels,
            "expected {} channels for a weight of sizes {} in {} groups, got {}", channels,
            weight_.sizes(), planar_.groups, input.size(1));
  }

  Tensor filters() const {
    return rank_ == 1 ? weight_.unsqueeze(2) : rank_ == 2 ? weight_ : weight_.flatten(1, 2);
  }

  Tensor as_images(const Tensor& input) const {
    if (rank_ < 3) return rank_ == 1 ? input.unsqueeze(2) : input;
    const Slide& depth = slides_[0];
    const Tensor windows = padded_along(input, 2, depth.padding, depth.padding)
                               .unfold(2, depth.extent(), depth.stride)
                               .slice(5, 0, {}, depth.dilation);
    return permute_copy(windows, {0, 2, 1, 5, 3, 4}).flatten(2, 3).flatten(0, 1);
  }

  Tensor result_as_images(const Tensor& result) const {
    return rank_ < 3 ? as_images(result) : result.transpose(1, 2).flatten(0, 1);
  }

  Tensor weight_;
  int64_t rank_;
  std::vector<Slide> slides_;
  Conv2d planar_;
};

int64_t rank_of(const Tensor& weight) {
  require(weight.dim() >= 3 && weight.dim() <= 5,
          "expected a weight of 3 to 5 dimensions, got sizes {}", weight.sizes());
  return weight.dim() - 2;
}

Tensor padded(const Tensor& x, const Dims& amounts) {
  return amounts == Dims::filled(amounts.size(), 0) ? x : constant_pad_nd(x, amounts);
}

template <int64_t kRank>
Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
                const Dims& padding, const Dims& dilation, int64_t groups) {
  const Convolution plan(weight, kRank, stride, padding, dilation, groups);
  return batched_like(plan.forward(with_batch(input, kRank), bias), input, kRank);
}

template <int64_t kRank>
Tensor convolve_named(const Tensor& input, const Tensor& weight, const Tensor& bias,
                      const Dims& stride, std::string_view padding, const Dims& dilation,
                      int64_t groups) {
  if (padding == "valid") return convolve<kRank>(input, weight, bias, stride, 0, dilation, groups);
  require(padding == "same", "expected a padding of 'same' or 'valid', got '{}'", padding);
  const Convolution unpadded(weight, kRank, stride, 0, dilation, groups);
  Dims both_sides, one_side;
  for (int64_t d = 0; d < kRank; ++d) {
    require(unpadded.slide(d).stride == 1, "expected a stride of 1 for 'same' padding, got {}",
            stride);
    both_sides.push_back((unpadded.slide(d).extent() - 1) / 2);
    one_side.append(Dims{0, (unpadded.slide(kRank - 1 - d).extent() - 1) % 2});
  }
  return convolve<kRank>(padded(input, one_side), weight, bias, stride, both_sides, dilation,
                         groups);
}

template <int64_t kRank>
Tensor convolve_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                           const Dims& stride, const Dims& padding, const Dims& output_padding,
                           int64_t groups, const Dims& dilation) {
  require_one_dtype(input, {weight, bias});
  const Convolution plan(precise(weight), kRank, stride, padding, dilation, groups);
  const Tensor batch = with_batch(precise_floats(input), kRank);
  const Dims extra = per_dimension("output_padding", output_padding, kRank, 0);
  Dims sizes{batch.size(0), plan.in_channels()};
  for (int64_t d = 0; d < kRank; ++d) {
    const Slide& slide = plan.slide(d);
    require(extra[d] < std::max(slide.stride, slide.dilation),
            "expected an output_padding below the stride {} or the dilation {}, got {}", stride,
            dilation, output_padding);
    sizes.push_back(checked_sum(checked_product(batch.size(d + 2) - 1, slide.stride),
                                slide.extent() - 2 * slide.padding + extra[d]));
    require(batch.size(d + 2) > 0 && sizes.back() > 0,
            "an input of sizes {} with padding {} leaves no output", input.sizes(), padding);
  }
  Tensor result = plan.to_input(padded(batch, plan.further_positions(extra, 1)), sizes);
  if (bias.defined()) {
    require(bias.sizes() == sizes[1], "expected a bias of sizes [{}], got {}", sizes[1],
            bias.sizes());
    result = result + per_channel(bias, result);
  }
  return batched_like(result.to(input.dtype()), input, kRank);
}

template <int64_t kRank>
void declare_convolutions() {
  const char* operands = "Tensor input, Tensor weight, Tensor? bias=None, int[] stride=[1]";
  if (kRank != 2) {
    declare_composite(
        text("conv{}d({}, int[] padding=[0], int[] dilation=[1], int groups=1) -> Tensor", kRank,
             operands),
        convolve<kRank>);
  }
  declare_composite(
      text("conv{}d.padding({}, str padding='valid', int[] dilation=[1], int groups=1) -> Tensor",
           kRank, operands),
      convolve_named<kRank>);
  declare_composite(text("conv_transpose{}d{}({}, int[] padding=[0], int[] output_padding=[0],"
                         " int groups=1, int[] dilation=[1]) -> Tensor",
                         kRank, kRank == 1 ? "" : ".input", operands),
                    convolve_transposed<kRank>);
}

}  // namespace

#define LIMPID_NAMED_AND_TRANSPOSED(rank)                                                       \
  Tensor conv##rank##d(const Tensor& input, const Tensor& weight, const Tensor& bias,           \
                       const Dims& stride, NamedPadding padding, const Dims& dilation,          \
                       int64_t groups) {                                                        \
    return with_op_name("conv" #rank "d", [&] {                                                 \
      return convolve_named<rank>(input, weight, bias, stride, padding.name, dilation, groups); \
    });                                                                                         \
  }                                                                                             \
  Tensor conv_transpose##rank##d(                                                               \
      const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,        \
      const Dims& padding, const Dims& output_padding, int64_t groups, const Dims& dilation) {  \
    return with_op_name("conv_transpose" #rank "d", [&] {                                       \
      return convolve_transposed<rank>(input, weight, bias, stride, padding, output_padding,    \
                                       groups, dilation);                                       \
    });                                                                                         \
  }
LIMPID_NAMED_AND_TRANSPOSED(1)
LIMPID_NAMED_AND_TRANSPOSED(2)
LIMPID_NAMED_AND_TRANSPOSED(3)

Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  return with_op_name("conv1d", [&] {
    return convolve<1>(input, weight, bias, stride, padding, dilation, groups);
  });
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  return with_op_name("conv3d", [&] {
    return convolve<3>(input, weight, bias, stride, padding, dilation, groups);
  });
}

Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Dims& stride, const Dims& padding, const Dims& dilation, bool transposed,
                   const Dims& output_padding, int64_t groups) {
  return with_op_name("convolution", [&] {
    constexpr std::array kPlain{convolve<1>, convolve<2>, convolve<3>};
    constexpr std::array kTransposed{convolve_transposed<1>, convolve_transposed<2>,
                                     convolve_transposed<3>};
    const int64_t which = rank_of(weight) - 1;
    if (!transposed) return kPlain[which](input, weight, bias, stride, padding, dilation, groups);
    return kTransposed[which](input, weight, bias, stride, padding, output_padding, groups,
                              dilation);
  });
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward(const Tensor& grad_output,
                                                        const Tensor& input, const Tensor& weight,
                                                        const std::optional<Dims>& /*bias_sizes*/,
                                                        const Dims& stride, const Dims& padding,
                                                        const Dims& dilation, bool transposed,
                                                        const Dims& output_padding, int64_t groups,
                                                        const Dims& output_mask) {
  return with_op_name("convolution_backward", [&] {
    require(output_mask.size() == 3, "expected an output_mask of 3 flags, got {}", output_mask);
    require(grad_output.dim() == weight.dim() && input.dim() == weight.dim(),
            "expected a gradient, an input and a weight of one rank, got sizes {}, {} and {}",
            grad_output.sizes(), input.sizes(), weight.sizes());
    require_one_dtype(input, {weight, grad_output});
    const int64_t rank = rank_of(weight);
    const Convolution plan(precise(weight), rank, stride, padding, dilation, groups);
    const Tensor grad = precise_floats(grad_output), x = precise(input);
    const Dims extra = per_dimension("output_padding", transposed ? output_padding : 0, rank, 0);
    Tensor of_input, of_weight, of_bias;
    if (output_mask[0] != 0) {
      of_input = transposed ? padded(plan.forward(grad, {}), plan.further_positions(extra, -1))
                            : plan.to_input(grad, x.sizes());
      of_input = of_input.to(input.dtype());
    }
    if (output_mask[1] != 0) {
      of_weight = transposed ? plan.to_weight(padded(x, plan.further_positions(extra, 1)), grad)
                             : plan.to_weight(grad, x);
      of_weight = of_weight.to(input.dtype());
    }
    if (output_mask[2] != 0) of_bias = grad_output.flatten(2).sum({0, 2});
    return std::tuple(of_input, of_weight, of_bias);
  });
}

Tensor im2col(const Tensor& self, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride) {
  return with_op_name("im2col", [&] {
    const std::vector<Slide> sides = slides(2, kernel_size, stride, padding, dilation);
    const Tensor windows = sides[0].gather(sides[1].gather(with_batch(self, 2), 3), 2);
    return batched_like(transpose_copy(windows, 3, 4).flatten(4).flatten(1, 3), self, 2);
  });
}

Tensor col2im(const Tensor& self, const Dims& output_size, const Dims& kernel_size,
              const Dims& dilation, const Dims& padding, const Dims& stride) {
  return with_op_name("col2im", [&] {
    const std::vector<Slide> sides = slides(2, kernel_size, stride, padding, dilation);
    const Dims size = per_dimension("output_size", output_size, 2, 1);
    const Tensor columns = with_batch(precise(self), 1);
    const Dims taps{sides[0].taps, sides[1].taps};
    const Dims positions{sides[0].positions(size[0]), sides[1].positions(size[1])};
    require(columns.size(1) % product(taps) == 0 && columns.size(2) == product(positions),
            "expected a multiple of {} rows and {} columns, got sizes {}", product(taps),
            product(positions), self.sizes());
    const Tensor windows = columns.unflatten(2, positions)
                               .unflatten(1, {columns.size(1) / product(taps), taps[0], taps[1]})
                               .transpose(3, 4);
    const Tensor images = sides[1].scatter(sides[0].scatter(windows, 2, size[0]), 3, size[1]);
    return batched_like(images.to(self.dtype()), self, 1);
  });
}

void declare_convolution() {
  declare_convolutions<1>();
  declare_convolutions<2>();
  declare_convolutions<3>();
  declare_composite(
      "convolution(Tensor input, Tensor weight, Tensor? bias, int[] stride, int[] padding,"
      " int[] dilation, bool transposed, int[] output_padding, int groups) -> Tensor",
      convolution);
  declare_composite(
      "convolution_backward(Tensor grad_output, Tensor input, Tensor weight, int[]? bias_sizes,"
      " int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding,"
      " int groups, bool[] output_mask) -> (Tensor, Tensor, Tensor)",
      convolution_backward);
  declare_composite(
      "im2col(Tensor self, int[] kernel_size, int[] dilation, int[] padding, int[] stride)"
      " -> Tensor",
      im2col);
  declare_composite(
      "col2im(Tensor self, int[] output_size, int[] kernel_size, int[] dilation, int[] padding,"
      " int[] stride) -> Tensor",
      col2im);
}

}  // namespace limpid
