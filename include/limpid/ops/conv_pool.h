// Convolution and pooling of images: [channels, height, width], or a batch of those.
//
// A list such as `stride` holds a number for the height and one for the width, or one for both, so
// `front()` and `back()` read it. A pooling's empty `stride` means its `kernel_size`.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct Conv2d {
  static constexpr auto schema =
      "conv2d(Tensor input, Tensor weight, Tensor? bias=None, int[] stride=[1, 1],"
      " int[] padding=[0, 0], int[] dilation=[1, 1], int groups=1) -> Tensor";
  static constexpr Traits traits = kExpensive;
  Dims stride, padding, dilation;
  int64_t groups;
  Spec shape(Operands in) const;
};

/// With Conv2d, this and the next are closed under differentiation.
struct Conv2dBackwardInput {
  static constexpr auto schema =
      "conv2d_backward_input(Tensor grad, Tensor weight, int[] input_size, int[] stride,"
      " int[] padding, int[] dilation, int groups) -> Tensor";
  static constexpr Traits traits = kExpensive;
  Dims input_size, stride, padding, dilation;
  int64_t groups;
  Conv2d forward() const { return {stride, padding, dilation, groups}; }
  Spec shape(Operands in) const;
};

struct Conv2dBackwardWeight {
  static constexpr auto schema =
      "conv2d_backward_weight(Tensor grad, Tensor input, int[] weight_size, int[] stride,"
      " int[] padding, int[] dilation, int groups) -> Tensor";
  static constexpr Traits traits = kExpensive;
  Dims weight_size, stride, padding, dilation;
  int64_t groups;
  Conv2d forward() const { return {stride, padding, dilation, groups}; }
  Spec shape(Operands in) const;
};

struct MaxPool2d {
  static constexpr auto schema =
      "max_pool2d(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0, 0],"
      " int[] dilation=[1, 1], bool ceil_mode=False) -> Tensor";
  Dims kernel_size, stride, padding, dilation;
  bool ceil_mode;
  Spec shape(Operands in) const;
};

/// Where each maximum lies in its channel, as row * width + column.
struct MaxPool2dIndices {
  static constexpr auto schema =
      "max_pool2d_indices(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0, 0],"
      " int[] dilation=[1, 1], bool ceil_mode=False) -> Tensor";
  Dims kernel_size, stride, padding, dilation;
  bool ceil_mode;
  Spec shape(Operands in) const;
};

struct AvgPool2d {
  static constexpr auto schema =
      "avg_pool2d(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0, 0],"
      " bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor";
  Dims kernel_size, stride, padding;
  bool ceil_mode, count_include_pad;
  std::optional<int64_t> divisor_override;
  Spec shape(Operands in) const;
};

struct AvgPool2dBackward {
  static constexpr auto schema =
      "avg_pool2d_backward(Tensor grad, int[] input_size, int[] kernel_size, int[] stride,"
      " int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override) -> Tensor";
  Dims input_size, kernel_size, stride, padding;
  bool ceil_mode, count_include_pad;
  std::optional<int64_t> divisor_override;
  AvgPool2d forward() const {
    return {kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override};
  }
  Spec shape(Operands in) const;
};

struct AdaptiveAvgPool2d {
  static constexpr auto schema = "adaptive_avg_pool2d(Tensor self, int[] output_size) -> Tensor";
  Dims output_size;
  Spec shape(Operands in) const;
};

struct AdaptiveAvgPool2dBackward {
  static constexpr auto schema =
      "adaptive_avg_pool2d_backward(Tensor grad, int[] input_size) -> Tensor";
  Dims input_size;
  Spec shape(Operands in) const;
};

/// Where each maximum lies among the last dimensions, which are as many as `output_size` has: 1
/// to 3. The first NaN wins, or else the first of equal maxima.
struct AdaptiveMaxPoolIndices {
  static constexpr auto schema =
      "adaptive_max_pool_indices(Tensor self, int[] output_size) -> Tensor";
  Dims output_size;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
