// Functions that read or write where a tensor of indexes, or a mask, says.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The slices along `dim` that a list names.
Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index);
const Tensor& index_select_out(const Tensor& out, const Tensor& self, int64_t dim,
                               const Tensor& index);
/// Adds `alpha` times the slices of `source` to those that a list names.
Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha = 1);
const Tensor& index_add_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                            const Tensor& source, const Scalar& alpha = 1);
/// Replaces the slices that a list names.
Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source);
const Tensor& index_copy_out(const Tensor& out, const Tensor& self, int64_t dim,
                             const Tensor& index, const Tensor& source);
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);
/// For each position of `index`, the element along `dim` that it names.
Tensor gather(const Tensor& self, int64_t dim, const Tensor& index);
const Tensor& gather_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index);
/// Writes, or adds, at the elements that `gather` would read.
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);
const Tensor& scatter_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                          const Tensor& src);
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Scalar& value);
const Tensor& scatter_out(const Tensor& out, const Tensor& self, int64_t dim, const Tensor& index,
                          const Scalar& value);
Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src);
const Tensor& scatter_add_out(const Tensor& out, const Tensor& self, int64_t dim,
                              const Tensor& index, const Tensor& src);
/// A row of indexes for each element that is not zero.
Tensor nonzero(const Tensor& self);
/// The elements where the mask is true, as a vector.
Tensor masked_select(const Tensor& self, const Tensor& mask);
/// NumPy's advanced indexing. An undefined index takes its whole dimension.
Tensor index(const Tensor& self, const std::vector<Tensor>& indices);
/// Writes, or adds, at the elements that `index` would read.
Tensor index_put(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& values,
                 bool accumulate = false);
const Tensor& index_put_(const Tensor& self, const std::vector<Tensor>& indices,
                         const Tensor& values, bool accumulate = false);
/// Rows of `weight`. The row `padding_idx` gets no gradient.
Tensor embedding(const Tensor& weight, const Tensor& indices, int64_t padding_idx = -1);
/// The elements at positions that count in row-major order.
Tensor take(const Tensor& self, const Tensor& index);
/// Writes, or adds, the elements of `source` at positions that count in row-major order.
Tensor put(const Tensor& self, const Tensor& index, const Tensor& source, bool accumulate = false);
/// `gather`, with the other dimensions broadcast. Without `dim` both tensors are flattened.
Tensor take_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim = {});
/// Puts the elements of `source`, in order, where the mask is true.
Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source);
/// `index_fill` with a value that has no dimensions.
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& value);
/// `scatter` that takes the "sum", "prod", "mean", "amax" or "amin" of the values that meet.
Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self = true);
/// `index_add` that takes the "prod", "mean", "amax" or "amin" of the slices that meet.
Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self = true);

}  // namespace limpid
