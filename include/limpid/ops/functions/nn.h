// Convolution, pooling, normalisation, attention and losses.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

namespace Reduction {
enum Reduction : int64_t { None, Mean, Sum };
}
/// Convolves images with a weight of sizes [out, in / groups, height, width].
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
              const Dims& stride = 1, const Dims& padding = 0, const Dims& dilation = 1,
              int64_t groups = 1);
/// The maximum of each window of an image.
Tensor max_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, const Dims& dilation = 1, bool ceil_mode = false);
/// The mean of each window of an image.
Tensor avg_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
/// The means of `output_size` windows that cover an image.
Tensor adaptive_avg_pool2d(const Tensor& self, const Dims& output_size);
/// Normalises each channel. In training, writes the running statistics. `cudnn` means nothing.
Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool cudnn = false);
/// Takes the last dimensions to mean 0 and variance 1, then applies the weight and the bias.
Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, double eps = 1e-5);
/// Divides the last dimensions by their root mean square, then applies the weight.
Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});
/// softmax(query * key.mT() * scale + mask) * value. A bool mask says which scores to keep.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask = {}, double dropout_p = 0,
                                    bool is_causal = false, std::optional<double> scale = {},
                                    bool enable_gqa = false);
/// The squared difference.
Tensor mse_loss(const Tensor& self, const Tensor& target, int64_t reduction = Reduction::Mean);
/// Minus the score of each target's class, for scores of sizes [batch, classes, ...].
Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                int64_t reduction = Reduction::Mean, int64_t ignore_index = -100);
/// `nll_loss` of the `log_softmax`. The target holds classes or probabilities.
Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight = {},
                          int64_t reduction = Reduction::Mean, int64_t ignore_index = -100,
                          double label_smoothing = 0);

}  // namespace limpid
