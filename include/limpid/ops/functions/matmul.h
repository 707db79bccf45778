// Products of vectors and matrices.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The dot product of two vectors.
Tensor dot(const Tensor& self, const Tensor& tensor);
const Tensor& dot_out(const Tensor& out, const Tensor& self, const Tensor& tensor);
/// A matrix times a vector.
Tensor mv(const Tensor& self, const Tensor& vec);
const Tensor& mv_out(const Tensor& out, const Tensor& self, const Tensor& vec);
/// The product of two matrices.
Tensor mm(const Tensor& self, const Tensor& mat2);
const Tensor& mm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
/// The products of two batches of matrices.
Tensor bmm(const Tensor& self, const Tensor& mat2);
const Tensor& bmm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
/// beta * self + alpha * mm(mat1, mat2).
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
             const Scalar& alpha = 1);
const Tensor& addmm_out(const Tensor& out, const Tensor& self, const Tensor& mat1,
                        const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1);
/// The product of vectors or matrices, whose batches broadcast.
Tensor matmul(const Tensor& self, const Tensor& other);
const Tensor& matmul_out(const Tensor& out, const Tensor& self, const Tensor& other);
/// input * weight.t() + bias.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// Each element of one vector times each of another.
Tensor outer(const Tensor& self, const Tensor& vec2);

}  // namespace limpid
