// Functions that join, reverse, shift, pad or blank out elements.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

using TensorList = std::vector<Tensor>;

/// Joins tensors along a dimension that they have.
Tensor cat(const std::vector<Tensor>& tensors, int64_t dim = 0);
const Tensor& cat_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Joins tensors along a new dimension.
Tensor stack(const std::vector<Tensor>& tensors, int64_t dim = 0);
const Tensor& stack_out(const Tensor& out, const std::vector<Tensor>& tensors, int64_t dim = 0);
/// Reverses the dimensions.
Tensor flip(const Tensor& self, const Dims& dims);
/// Shifts elements along, bringing those that fall off back in at the start.
Tensor roll(const Tensor& self, const Dims& shifts, const Dims& dims = {});
/// Keeps each matrix's lower, or upper, triangle, and zeros the rest.
Tensor tril(const Tensor& self, int64_t diagonal = 0);
const Tensor& tril_out(const Tensor& out, const Tensor& self, int64_t diagonal = 0);
Tensor triu(const Tensor& self, int64_t diagonal = 0);
const Tensor& triu_out(const Tensor& out, const Tensor& self, int64_t diagonal = 0);
/// Pads, or crops, by a pair of amounts for each dimension from the last.
Tensor constant_pad_nd(const Tensor& self, const Dims& pad, const Scalar& value = 0);

}  // namespace limpid
