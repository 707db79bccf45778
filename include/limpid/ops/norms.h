// What the normalisations come down to. Each takes groups of elements to mean 0 and variance 1,
// then applies a weight and a bias, which have the input's dtype, or float32 for a 16-bit input.
// Statistics and the gradients of parameters are in at least float32.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// A group is the last `dims` dimensions. Without `center` the mean is taken to be 0, which gives
/// `rms_norm`.
struct LayerNorm {
  static constexpr auto schema =
      "layer_norm_forward(Tensor input, Tensor? weight, Tensor? bias, int dims, float eps,"
      " bool center) -> Tensor";
  int64_t dims;
  double eps;
  bool center;
  Spec shape(Operands in) const;
};

/// The gradients of the input, the weight and the bias.
struct LayerNormBackward {
  static constexpr auto schema =
      "layer_norm_backward(Tensor input, Tensor? weight, Tensor grad, int dims, float eps,"
      " bool center) -> (Tensor, Tensor, Tensor)";
  int64_t dims;
  double eps;
  bool center;
  Specs shape(Operands in) const;
};

/// A group is a channel: one index of dimension 1. Also returns each channel's mean and
/// 1 / sqrt(variance + eps), through which no gradient flows.
struct BatchNormTraining {
  static constexpr auto schema =
      "batch_norm_training(Tensor input, Tensor? weight, Tensor? bias, Tensor?! running_mean,"
      " Tensor?! running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor)";
  double momentum, eps;
  Specs shape(Operands in) const;
};

/// The gradients of the input, the weight and the bias. `mean` and `rstd` are the forward pass's,
/// and count as functions of the input.
struct BatchNormBackward {
  static constexpr auto schema =
      "batch_norm_backward(Tensor input, Tensor? weight, Tensor grad, Tensor mean, Tensor rstd,"
      " float eps) -> (Tensor, Tensor, Tensor)";
  double eps;
  Specs shape(Operands in) const;
};

/// A group is a share of one sample's channels. The weight and the bias are by channel.
struct GroupNorm {
  static constexpr auto schema =
      "group_norm_forward(Tensor input, Tensor? weight, Tensor? bias, int groups, float eps)"
      " -> Tensor";
  int64_t groups;
  double eps;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// The gradients of the input, the weight and the bias. Here the input is [batch, groups, channels,
/// pixels], and a parameter [groups, channels].
struct GroupNormBackward {
  static constexpr auto schema =
      "group_norm_backward(Tensor input, Tensor? weight, Tensor grad, float eps)"
      " -> (Tensor, Tensor, Tensor)";
  double eps;
  Specs shape(Operands in) const;
  Results decompose(Operands in) const;
};

}  // namespace limpid::ops
