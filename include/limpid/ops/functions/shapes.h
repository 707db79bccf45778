// Functions that give a tensor other dimensions, cut it up, or join and repeat tensors.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// A view with dimensions of size 1 added until it has that many, or the tensor itself.
Tensor atleast_1d(const Tensor& self);
Tensor atleast_2d(const Tensor& self);
Tensor atleast_3d(const Tensor& self);
/// The same as `expand`.
Tensor broadcast_to(const Tensor& self, const Dims& size);
/// Views of the tensors, expanded to the sizes that they broadcast to.
std::vector<Tensor> broadcast_tensors(const std::vector<Tensor>& tensors);
/// For each vector, a view of it along its own dimension of a grid. "xy" swaps the first two.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& tensors, std::string_view indexing = "ij");
/// The elements as one contiguous vector, which is a view if the tensor is contiguous.
Tensor ravel(const Tensor& self);
/// A view with dimension `dim` cut into several.
Tensor unflatten(const Tensor& self, int64_t dim, const Dims& sizes);
/// A view without those of the dimensions that have size 1, or a copy of it.
Tensor squeeze(const Tensor& self, const Dims& dim);
Tensor squeeze_copy(const Tensor& self, const Dims& dim);
/// A copy of what `narrow` shows.
Tensor narrow_copy(const Tensor& self, int64_t dim, int64_t start, int64_t length);
/// A view with the dimensions `source` at the places `destination`, and the others in their order.
Tensor movedim(const Tensor& self, const Dims& source, const Dims& destination);
/// The same as `transpose`.
Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1);
/// A view with the last two dimensions swapped.
Tensor adjoint(const Tensor& self);
/// A view with all dimensions in reverse order, as Python's `x.T`.
Tensor numpy_T(const Tensor& self);
/// Views of so many nearly equal parts, or of the parts between the indices. Indices in a tensor
/// are read.
std::vector<Tensor> tensor_split(const Tensor& self, int64_t sections, int64_t dim = 0);
std::vector<Tensor> tensor_split(const Tensor& self, const Dims& indices, int64_t dim = 0);
std::vector<Tensor> tensor_split(const Tensor& self, const Tensor& tensor_indices_or_sections,
                                 int64_t dim = 0);
/// `tensor_split` along the columns, the rows or the third dimension. Sections must be equal.
std::vector<Tensor> hsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> hsplit(const Tensor& self, const Dims& indices);
std::vector<Tensor> vsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> vsplit(const Tensor& self, const Dims& indices);
std::vector<Tensor> dsplit(const Tensor& self, int64_t sections);
std::vector<Tensor> dsplit(const Tensor& self, const Dims& indices);
/// Joins along the columns, the rows or the third dimension, after `atleast_1d`, `2d` or `3d`.
Tensor hstack(const std::vector<Tensor>& tensors);
Tensor vstack(const std::vector<Tensor>& tensors);
Tensor dstack(const std::vector<Tensor>& tensors);
/// `hstack`, with each vector taken as a column.
Tensor column_stack(const std::vector<Tensor>& tensors);
/// The same as `cat`.
Tensor concat(const std::vector<Tensor>& tensors, int64_t dim = 0);
/// A matrix with the given ones along its diagonal, and zeros elsewhere.
Tensor block_diag(const std::vector<Tensor>& tensors);
/// A row for each way to take one element from every vector. A single vector is returned itself.
Tensor cartesian_prod(const std::vector<Tensor>& tensors);
/// `repeat`, with a count of 1 for any leading dimensions that have none.
Tensor tile(const Tensor& self, const Dims& dims);
/// Each index `i`, `repeats[i]` times over. Without `output_size`, the counts are read to find it.
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size = {});
/// Repeats each slice along `dim` where it stands, or without `dim` each element.
Tensor repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {});
Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim = {},
                         std::optional<int64_t> output_size = {});
/// Reverses the columns, or the rows.
Tensor fliplr(const Tensor& self);
Tensor flipud(const Tensor& self);
/// Makes `k` quarter turns, from the first of two dimensions towards the second.
Tensor rot90(const Tensor& self, int64_t k = 1, const Dims& dims = {0, 1});
/// Matrices in `dim1` and `dim2` that have the last dimension as a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& self, int64_t offset = 0, int64_t dim1 = -2, int64_t dim2 = -1);
/// The matrix that has a vector as a diagonal, or a copy of a matrix's diagonal.
Tensor diag(const Tensor& self, int64_t diagonal = 0);
/// The matrix that has all the elements as a diagonal.
Tensor diagflat(const Tensor& self, int64_t offset = 0);
/// Stacks sequences, once the shorter ones are padded on the "right" or the "left".
Tensor pad_sequence(const std::vector<Tensor>& sequences, bool batch_first = false,
                    double padding_value = 0, std::string_view padding_side = "right");

}  // namespace limpid
