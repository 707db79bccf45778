// Normalisation of groups and instances, and the `native_` forms, which also give the statistics:
// the mean, and rstd, which is 1 / sqrt(variance + eps). A `cudnn` flag means nothing.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Normalises each group of consecutive channels of each sample.
Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5, bool cudnn = false);
/// Normalises each channel of each sample. With `use_input_stats`, writes the running statistics.
Tensor instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool use_input_stats,
                     double momentum, double eps, bool cudnn = false);
/// `layer_norm`, with the mean and rstd.
std::tuple<Tensor, Tensor, Tensor> native_layer_norm(const Tensor& input,
                                                     const Dims& normalized_shape,
                                                     const Tensor& weight, const Tensor& bias,
                                                     double eps);
/// `group_norm`, with the mean and rstd. `n`, `c` and `hxw` count samples, channels and pixels.
std::tuple<Tensor, Tensor, Tensor> native_group_norm(const Tensor& input, const Tensor& weight,
                                                     const Tensor& bias, int64_t n, int64_t c,
                                                     int64_t hxw, int64_t group, double eps);
/// `batch_norm`, with the batch's mean and rstd, which are empty outside training.
std::tuple<Tensor, Tensor, Tensor> native_batch_norm(const Tensor& input, const Tensor& weight,
                                                     const Tensor& bias, const Tensor& running_mean,
                                                     const Tensor& running_var, bool training,
                                                     double momentum, double eps);
/// The gradients of `layer_norm`'s input, weight and bias, where `output_mask` asks for them.
std::tuple<Tensor, Tensor, Tensor> native_layer_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Dims& normalized_shape, const Tensor& mean,
    const Tensor& rstd, const Tensor& weight, const Tensor& bias, const Dims& output_mask);
/// The gradients of `group_norm`'s input, weight and bias, where `output_mask` asks for them.
std::tuple<Tensor, Tensor, Tensor> native_group_norm_backward(
    const Tensor& grad_out, const Tensor& input, const Tensor& mean, const Tensor& rstd,
    const Tensor& weight, int64_t n, int64_t c, int64_t hxw, int64_t group,
    const Dims& output_mask);
/// The norm of each slice along `dim`, in sizes that broadcast; for a `dim` of -1, of the whole.
Tensor norm_except_dim(const Tensor& v, int64_t pow = 2, int64_t dim = 0);
/// `v` with each slice along `dim` scaled to the length that `g` gives.
Tensor _weight_norm(const Tensor& v, const Tensor& g, int64_t dim = 0);

}  // namespace limpid
