// Products of vectors and matrices.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

Tensor dot(const Tensor& self, const Tensor& tensor);
const Tensor& dot_out(const Tensor& out, const Tensor& self, const Tensor& tensor);
Tensor mv(const Tensor& self, const Tensor& vec);
const Tensor& mv_out(const Tensor& out, const Tensor& self, const Tensor& vec);
Tensor mm(const Tensor& self, const Tensor& mat2);
const Tensor& mm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
Tensor bmm(const Tensor& self, const Tensor& mat2);
const Tensor& bmm_out(const Tensor& out, const Tensor& self, const Tensor& mat2);
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta = 1,
             const Scalar& alpha = 1);
const Tensor& addmm_out(const Tensor& out, const Tensor& self, const Tensor& mat1,
                        const Tensor& mat2, const Scalar& beta = 1, const Scalar& alpha = 1);
Tensor matmul(const Tensor& self, const Tensor& other);
const Tensor& matmul_out(const Tensor& out, const Tensor& self, const Tensor& other);
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
Tensor outer(const Tensor& self, const Tensor& vec2);

}  // namespace limpid
