// Convolutions of signals, images and volumes: [batch, channels, ...], or one without the batch. A
// list such as `stride` has a number for each spatial dimension, or one for all.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// "same" or "valid". Unlike a string_view it cannot be made from `0` or `{0, 0}`, which are sizes.
struct NamedPadding {
  template <std::convertible_to<std::string_view> Text>
  NamedPadding(const Text& name) : name(name) {}
  std::string_view name;
};

/// Convolves signals with a weight of sizes [out, in / groups, width].
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Dims& stride = 1, const Dims& padding = 0, const Dims& dilation = 1,
              int64_t groups = 1);
/// Convolves volumes with a weight of sizes [out, in / groups, depth, height, width].
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Dims& stride = 1, const Dims& padding = 0, const Dims& dilation = 1,
              int64_t groups = 1);
/// Convolves signals with "valid" padding, which is none, or "same", which keeps their size.
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              NamedPadding padding, const Dims& dilation = 1, int64_t groups = 1);
/// Convolves images with "valid" or "same" padding.
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              NamedPadding padding, const Dims& dilation = 1, int64_t groups = 1);
/// Convolves volumes with "valid" or "same" padding.
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              NamedPadding padding, const Dims& dilation = 1, int64_t groups = 1);
/// The transpose of `conv1d`, with a weight of sizes [in, out / groups, width].
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const Dims& stride = 1, const Dims& padding = 0,
                        const Dims& output_padding = 0, int64_t groups = 1,
                        const Dims& dilation = 1);
/// The transpose of `conv2d`.
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const Dims& stride = 1, const Dims& padding = 0,
                        const Dims& output_padding = 0, int64_t groups = 1,
                        const Dims& dilation = 1);
/// The transpose of `conv3d`.
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const Dims& stride = 1, const Dims& padding = 0,
                        const Dims& output_padding = 0, int64_t groups = 1,
                        const Dims& dilation = 1);
/// Any of the convolutions, with as many spatial dimensions as the weight has.
Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Dims& stride, const Dims& padding, const Dims& dilation, bool transposed,
                   const Dims& output_padding, int64_t groups);
/// The gradients of `convolution`'s input, weight and bias, where `output_mask` asks for them.
std::tuple<Tensor, Tensor, Tensor> convolution_backward(const Tensor& grad_output,
                                                        const Tensor& input, const Tensor& weight,
                                                        const std::optional<Dims>& bias_sizes,
                                                        const Dims& stride, const Dims& padding,
                                                        const Dims& dilation, bool transposed,
                                                        const Dims& output_padding, int64_t groups,
                                                        const Dims& output_mask);
/// Each window of the images as a column: [batch, channels * taps, windows].
Tensor im2col(const Tensor& self, const Dims& kernel_size, const Dims& dilation,
              const Dims& padding, const Dims& stride);
/// Adds columns such as `im2col` gives to their places in images of `output_size`.
Tensor col2im(const Tensor& self, const Dims& output_size, const Dims& kernel_size,
              const Dims& dilation, const Dims& padding, const Dims& stride);

}  // namespace limpid
