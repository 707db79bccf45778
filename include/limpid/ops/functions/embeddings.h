// The kin of `embedding`. Gradients are always dense, whatever `sparse` says.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// `embedding`, where a row's gradient may be divided by how often `indices` name that row.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx,
                 bool scale_grad_by_freq, bool sparse = false);
/// The sum (mode 0), mean (1) or maximum (2) of the rows in each bag of `indices`, which starts at
/// its offset. Also gives each index's bag, each bag's size, and in mode 2 each maximum's row.
std::tuple<Tensor, Tensor, Tensor, Tensor> embedding_bag(
    const Tensor& weight, const Tensor& indices, const Tensor& offsets,
    bool scale_grad_by_freq = false, int64_t mode = 0, bool sparse = false,
    const Tensor& per_sample_weights = {}, bool include_last_offset = false,
    std::optional<int64_t> padding_idx = {});
/// Scales down the rows that `indices` name to a norm of at most `max_norm`, with no history.
const Tensor& embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm,
                                double norm_type);
/// The gradient of the weight of `embedding`.
Tensor embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                int64_t num_weights, int64_t padding_idx, bool scale_grad_by_freq);

}  // namespace limpid
