// Layers and functions that flatten, pad, resize or rearrange their input.
#pragma once

#include <limpid/nn/layer.h>
#include <limpid/ops/functions.h>

namespace limpid::nn {

struct FlattenOptions {
  LIMPID_ARG(int64_t, start_dim) = 1;
  LIMPID_ARG(int64_t, end_dim) = -1;
};
struct UnflattenOptions {
  UnflattenOptions(int64_t dim, std::vector<int64_t> sizes) : dim_(dim), sizes_(std::move(sizes)) {}
  LIMPID_ARG(int64_t, dim);
  LIMPID_ARG(std::vector<int64_t>, sizes);
};
/// A pair of amounts for each dimension, starting from the last.
template <std::size_t D>
struct PadOptions {
  PadOptions(ExpandingArray<2 * D> padding) : padding_(padding) {}
  LIMPID_ARG(ExpandingArray<2 * D>, padding);
};
template <std::size_t D>
struct ConstantPadOptions {
  ConstantPadOptions(ExpandingArray<2 * D> padding, double value)
      : padding_(padding), value_(value) {}
  LIMPID_ARG(ExpandingArray<2 * D>, padding);
  LIMPID_ARG(double, value);
};
/// Needs either `size` or `scale_factor`.
struct UpsampleOptions {
  using mode_t =
      std::variant<enumtype::kNearest, enumtype::kNearestExact, enumtype::kArea, enumtype::kLinear,
                   enumtype::kBilinear, enumtype::kTrilinear, enumtype::kBicubic>;
  LIMPID_ARG(std::optional<std::vector<int64_t>>, size);
  LIMPID_ARG(std::optional<std::vector<double>>, scale_factor);
  LIMPID_ARG(mode_t, mode) = kNearest;
  LIMPID_ARG(std::optional<bool>, align_corners);
  LIMPID_ARG(std::optional<bool>, recompute_scale_factor);
  LIMPID_ARG(bool, antialias) = false;
};
struct UnfoldOptions {
  UnfoldOptions(ExpandingArray<2> kernel_size) : kernel_size_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<2>, kernel_size);
  LIMPID_ARG(ExpandingArray<2>, dilation) = 1;
  LIMPID_ARG(ExpandingArray<2>, padding) = 0;
  LIMPID_ARG(ExpandingArray<2>, stride) = 1;
};
struct FoldOptions {
  FoldOptions(ExpandingArray<2> output_size, ExpandingArray<2> kernel_size)
      : output_size_(output_size), kernel_size_(kernel_size) {}
  LIMPID_ARG(ExpandingArray<2>, output_size);
  LIMPID_ARG(ExpandingArray<2>, kernel_size);
  LIMPID_ARG(ExpandingArray<2>, dilation) = 1;
  LIMPID_ARG(ExpandingArray<2>, padding) = 0;
  LIMPID_ARG(ExpandingArray<2>, stride) = 1;
};
struct PixelShuffleOptions {
  PixelShuffleOptions(int64_t upscale_factor) : upscale_factor_(upscale_factor) {}
  LIMPID_ARG(int64_t, upscale_factor);
};
struct PixelUnshuffleOptions {
  PixelUnshuffleOptions(int64_t downscale_factor) : downscale_factor_(downscale_factor) {}
  LIMPID_ARG(int64_t, downscale_factor);
};

namespace functional {

using InterpolateFuncOptions = UpsampleOptions;
using UnfoldFuncOptions = UnfoldOptions;
using FoldFuncOptions = FoldOptions;
using PixelShuffleFuncOptions = PixelShuffleOptions;
using PixelUnshuffleFuncOptions = PixelUnshuffleOptions;
struct PadFuncOptions {
  using mode_t = std::variant<enumtype::kConstant, enumtype::kReflect, enumtype::kReplicate,
                              enumtype::kCircular>;
  PadFuncOptions(std::vector<int64_t> pad) : pad_(std::move(pad)) {}
  LIMPID_ARG(std::vector<int64_t>, pad);
  LIMPID_ARG(mode_t, mode) = kConstant;
  LIMPID_ARG(double, value) = 0;
};
struct GridSampleFuncOptions {
  // In the order of `grid_sampler`'s numbers.
  using mode_t = std::variant<enumtype::kBilinear, enumtype::kNearest, enumtype::kBicubic>;
  using padding_mode_t = std::variant<enumtype::kZeros, enumtype::kBorder, enumtype::kReflection>;
  LIMPID_ARG(mode_t, mode) = kBilinear;
  LIMPID_ARG(padding_mode_t, padding_mode) = kZeros;
  LIMPID_ARG(std::optional<bool>, align_corners);
};

Tensor pad(const Tensor& x, const PadFuncOptions& options);
Tensor interpolate(const Tensor& x, const UpsampleOptions& options = {});
Tensor unfold(const Tensor& x, const UnfoldOptions& options);
Tensor fold(const Tensor& x, const FoldOptions& options);
Tensor pixel_shuffle(const Tensor& x, const PixelShuffleOptions& options);
Tensor pixel_unshuffle(const Tensor& x, const PixelUnshuffleOptions& options);
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleFuncOptions& options = {});
Tensor affine_grid(const Tensor& theta, const Dims& size, bool align_corners = false);

}  // namespace functional

namespace detail {
/// As in "{2, 3}".
std::string braced(const std::vector<int64_t>& sizes);
}  // namespace detail

// clang-format off
LIMPID_LAYER(Identity, detail::NoOptions, x);
LIMPID_LAYER(Flatten, FlattenOptions, x.flatten(options.start_dim(), options.end_dim()),
             {"start_dim", options.start_dim()}, {"end_dim", options.end_dim()});
LIMPID_LAYER(Unflatten, UnflattenOptions, x.unflatten(options.dim(), options.sizes()),
             {"dim", options.dim()}, {"unflattened_size", detail::braced(options.sizes())});
LIMPID_LAYER(Upsample, UpsampleOptions, functional::interpolate(x, options),
             {"scale_factor", options.scale_factor(), options.scale_factor().has_value()},
             {"size", options.size(), !options.scale_factor()}, {"mode", options.mode()});
LIMPID_LAYER(Unfold, UnfoldOptions, functional::unfold(x, options),
             {"kernel_size", options.kernel_size()}, {"dilation", options.dilation()},
             {"padding", options.padding()}, {"stride", options.stride()});
LIMPID_LAYER(Fold, FoldOptions, functional::fold(x, options), {"output_size", options.output_size()},
             {"kernel_size", options.kernel_size()}, {"dilation", options.dilation()},
             {"padding", options.padding()}, {"stride", options.stride()});
LIMPID_LAYER(PixelShuffle, PixelShuffleOptions, functional::pixel_shuffle(x, options),
             {"upscale_factor", options.upscale_factor()});
LIMPID_LAYER(PixelUnshuffle, PixelUnshuffleOptions, functional::pixel_unshuffle(x, options),
             {"downscale_factor", options.downscale_factor()});

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIMPID_PAD(Name, D, mode) \
  using Name##Options = PadOptions<D>; \
  LIMPID_LAYER(Name, PadOptions<D>, pad(x, options.padding(), mode), {"padding", options.padding()})
// ZeroPad, ReflectionPad, ReplicationPad and ConstantPad, for Nd = 1d, 2d or 3d.
#define LIMPID_PADS(D, Nd) \
  LIMPID_PAD(ZeroPad##Nd, D, "constant"); \
  LIMPID_PAD(ReflectionPad##Nd, D, "reflect"); \
  LIMPID_PAD(ReplicationPad##Nd, D, "replicate"); \
  using ConstantPad##Nd##Options = ConstantPadOptions<D>; \
  LIMPID_LAYER(ConstantPad##Nd, ConstantPadOptions<D>, \
               constant_pad_nd(x, options.padding(), options.value()), \
               {"padding", options.padding()}, {"value", options.value()})
// NOLINTEND(bugprone-macro-parentheses)

LIMPID_PADS(1, 1d);
LIMPID_PADS(2, 2d);
LIMPID_PADS(3, 3d);

#undef LIMPID_PAD
#undef LIMPID_PADS
// clang-format on

}  // namespace limpid::nn
