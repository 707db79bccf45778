// Sums of products, which all come down to `matmul`. With a `beta` of 0, `self` is not read.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// beta * self + alpha * mv(mat, vec).
Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, const Scalar& beta = 1,
             const Scalar& alpha = 1);
/// beta * self + alpha * outer(vec1, vec2).
Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, const Scalar& beta = 1,
            const Scalar& alpha = 1);
/// beta * self + alpha * bmm(batch1, batch2).
Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
               const Scalar& beta = 1, const Scalar& alpha = 1);
/// beta * self + alpha * bmm(batch1, batch2).sum(0).
Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2,
              const Scalar& beta = 1, const Scalar& alpha = 1);
/// Another name for `outer`.
Tensor ger(const Tensor& self, const Tensor& vec2);
/// `dot`, since no tensor is complex.
Tensor vdot(const Tensor& self, const Tensor& other);
/// The dot product of each row of `self` with each row of `other`.
Tensor inner(const Tensor& self, const Tensor& other);
/// The Kronecker product: a copy of `other` for each element of `self`, times that element.
Tensor kron(const Tensor& self, const Tensor& other);
/// input1 * weight[k] * input2 + bias[k] for each k, with a weight of sizes [out, in1, in2].
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias = {});
/// Sums products over the given pairs of dimensions. The others of `self` come first.
Tensor tensordot(const Tensor& self, const Tensor& other, const Dims& dims_self,
                 const Dims& dims_other);
/// A sum of products in Einstein's notation, as "bij,bjk->bik". `path` lists pairs of operands to
/// multiply, whose product goes to the end of the list; without it they go from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& tensors,
              const std::optional<Dims>& path = {});
/// The cross product along `dim`, or else along the first dimension of size 3.
Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim = {});
/// The cross product along `dim`.
Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim = -1);
/// The dot product along `dim` of two tensors that broadcast.
Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim = -1);
/// Another name for `matmul`.
Tensor linalg_matmul(const Tensor& self, const Tensor& other);
/// The product of a chain of matrices, in the cheapest order. The first and last may be vectors.
Tensor linalg_multi_dot(const std::vector<Tensor>& tensors);
/// Cuts the rows of `self` into groups that end at `offs`, and multiplies each by its own matrix of
/// `mat2`, as a mixture of experts does. Without `offs` it is `bmm`. Reads `offs`.
Tensor _grouped_mm(const Tensor& self, const Tensor& mat2, const Tensor& offs = {});

}  // namespace limpid
