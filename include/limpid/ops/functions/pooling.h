// Pooling of signals, images and volumes: [batch, channels, ...], or one without the batch. An
// empty `stride` means the `kernel_size`. An index counts the elements of its channel.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The maximum of each window of a signal.
Tensor max_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, const Dims& dilation = 1, bool ceil_mode = false);
/// The maximum of each window of a volume.
Tensor max_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, const Dims& dilation = 1, bool ceil_mode = false);
/// The maxima of `max_pool1d`, and their indexes.
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& self, const Dims& kernel_size,
                                                   const Dims& stride = {}, const Dims& padding = 0,
                                                   const Dims& dilation = 1,
                                                   bool ceil_mode = false);
/// The maxima of `max_pool2d`, and their indexes.
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& self, const Dims& kernel_size,
                                                   const Dims& stride = {}, const Dims& padding = 0,
                                                   const Dims& dilation = 1,
                                                   bool ceil_mode = false);
/// The maxima of `max_pool3d`, and their indexes.
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& self, const Dims& kernel_size,
                                                   const Dims& stride = {}, const Dims& padding = 0,
                                                   const Dims& dilation = 1,
                                                   bool ceil_mode = false);
/// The gradient of the input of `max_pool2d_with_indices`.
Tensor max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                        const Dims& kernel_size, const Dims& stride,
                                        const Dims& padding, const Dims& dilation, bool ceil_mode,
                                        const Tensor& indices);
/// Images of zeros, with each element of `self` at its index.
Tensor max_unpool2d(const Tensor& self, const Tensor& indices, const Dims& output_size);
/// Volumes of zeros, with each element of `self` at its index.
Tensor max_unpool3d(const Tensor& self, const Tensor& indices, const Dims& output_size,
                    const Dims& stride, const Dims& padding);
/// The mean of each window of a signal.
Tensor avg_pool1d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, bool ceil_mode = false, bool count_include_pad = true);
/// The mean of each window of a volume.
Tensor avg_pool3d(const Tensor& self, const Dims& kernel_size, const Dims& stride = {},
                  const Dims& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<int64_t> divisor_override = {});
/// The gradient of the input of `avg_pool2d`.
Tensor avg_pool2d_backward(const Tensor& grad_output, const Tensor& self, const Dims& kernel_size,
                           const Dims& stride, const Dims& padding, bool ceil_mode,
                           bool count_include_pad, std::optional<int64_t> divisor_override);
/// The means of `output_size` windows that cover a signal.
Tensor adaptive_avg_pool1d(const Tensor& self, const Dims& output_size);
/// The means of `output_size` windows that cover a volume.
Tensor adaptive_avg_pool3d(const Tensor& self, const Dims& output_size);
/// The maxima of `output_size` windows that cover a signal, and their indexes.
std::tuple<Tensor, Tensor> adaptive_max_pool1d(const Tensor& self, const Dims& output_size);
/// The maxima of `output_size` windows that cover an image, and their indexes.
std::tuple<Tensor, Tensor> adaptive_max_pool2d(const Tensor& self, const Dims& output_size);
/// The maxima of `output_size` windows that cover a volume, and their indexes.
std::tuple<Tensor, Tensor> adaptive_max_pool3d(const Tensor& self, const Dims& output_size);

}  // namespace limpid
