// Views, and their inverses. `f_copy` gives the values of the view `f` in fresh storage.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// A view of the whole tensor.
Tensor alias(const Tensor& self);
Tensor alias_copy(const Tensor& self);
/// A view that no gradient flows through.
Tensor detach(const Tensor& self);
Tensor detach_copy(const Tensor& self);
/// The elements in other sizes, or their bytes as another dtype.
Tensor view_copy(const Tensor& self, const Dims& size);
Tensor view_copy(const Tensor& self, DType dtype);
Tensor view_copy(const Tensor& self, detail::EmptyBraces) = delete;
/// Swaps two dimensions.
Tensor t(const Tensor& self);
Tensor t_copy(const Tensor& self);
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1);
Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1);
/// Reorders the dimensions.
Tensor permute(const Tensor& self, const Dims& dims);
Tensor permute_copy(const Tensor& self, const Dims& dims);
/// The slice at one index, without that dimension.
Tensor select(const Tensor& self, int64_t dim, int64_t index);
Tensor select_copy(const Tensor& self, int64_t dim, int64_t index);
/// As Python's `start:end:step`.
Tensor slice(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
             std::optional<int64_t> end = {}, int64_t step = 1);
Tensor slice_copy(const Tensor& self, int64_t dim = 0, std::optional<int64_t> start = {},
                  std::optional<int64_t> end = {}, int64_t step = 1);
/// Broadcasts to the sizes, in which -1 keeps a size.
Tensor expand_copy(const Tensor& self, const Dims& size);
/// Drops dimensions of size 1.
Tensor squeeze(const Tensor& self);
Tensor squeeze_copy(const Tensor& self);
Tensor squeeze(const Tensor& self, int64_t dim);
Tensor squeeze_copy(const Tensor& self, int64_t dim);
/// Adds a dimension of size 1.
Tensor unsqueeze(const Tensor& self, int64_t dim);
Tensor unsqueeze_copy(const Tensor& self, int64_t dim);
/// The diagonal of two dimensions, as a last one.
Tensor diagonal(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
Tensor diagonal_copy(const Tensor& self, int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1);
/// Sliding windows along a dimension, as a last one.
Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step);
/// Any geometry on the tensor's storage.
Tensor as_strided(const Tensor& self, const Dims& size, const Dims& stride,
                  std::optional<int64_t> storage_offset = {});
Tensor as_strided_copy(const Tensor& self, const Dims& size, const Dims& stride,
                       std::optional<int64_t> storage_offset = {});
/// Parts of one length, or of the lengths that are listed.
std::vector<Tensor> split(const Tensor& self, int64_t split_size, int64_t dim = 0);
std::vector<Tensor> split_copy(const Tensor& self, int64_t split_size, int64_t dim = 0);
std::vector<Tensor> split_with_sizes(const Tensor& self, const Dims& split_sizes, int64_t dim = 0);
std::vector<Tensor> split_with_sizes_copy(const Tensor& self, const Dims& split_sizes,
                                          int64_t dim = 0);
/// Every slice along a dimension.
std::vector<Tensor> unbind(const Tensor& self, int64_t dim = 0);
std::vector<Tensor> unbind_copy(const Tensor& self, int64_t dim = 0);
/// A strided view that counts in the elements of the 1-D `flat`, whatever its own stride.
Tensor window(const Tensor& flat, const Dims& size, const Dims& stride, int64_t offset);

/// The elements in other sizes: a view if the strides allow it, else a copy.
Tensor reshape(const Tensor& self, const Dims& shape);
Tensor flatten(const Tensor& self, int64_t start_dim = 0, int64_t end_dim = -1);
/// The `length` slices from `start` on. A start in a tensor is read.
Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length);
Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length);
/// At most so many parts, of which only the last may be shorter.
std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim = 0);
/// Moves one dimension to another place.
Tensor movedim(const Tensor& self, int64_t source, int64_t destination);

/// `self` with `src` in place of what a view shows.
Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index);
Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim = 0,
                     std::optional<int64_t> start = {}, std::optional<int64_t> end = {},
                     int64_t step = 1);
Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset = 0, int64_t dim1 = 0,
                        int64_t dim2 = 1);
Tensor as_strided_scatter(const Tensor& self, const Tensor& src, const Dims& size,
                          const Dims& stride, std::optional<int64_t> storage_offset = {});
Tensor window_scatter(const Tensor& flat, const Tensor& src, const Dims& size, const Dims& stride,
                      int64_t offset);

}  // namespace limpid
