// The functions of this folder that libtorch also has as methods.
#include <limpid/ops/functions.h>

namespace limpid {

Tensor Tensor::addmv(const Tensor& mat, const Tensor& vec, const Scalar& beta,
                     const Scalar& alpha) const {
  return limpid::addmv(*this, mat, vec, beta, alpha);
}
Tensor Tensor::addr(const Tensor& vec1, const Tensor& vec2, const Scalar& beta,
                    const Scalar& alpha) const {
  return limpid::addr(*this, vec1, vec2, beta, alpha);
}
Tensor Tensor::baddbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
                       const Scalar& alpha) const {
  return limpid::baddbmm(*this, batch1, batch2, beta, alpha);
}
Tensor Tensor::addbmm(const Tensor& batch1, const Tensor& batch2, const Scalar& beta,
                      const Scalar& alpha) const {
  return limpid::addbmm(*this, batch1, batch2, beta, alpha);
}
Tensor Tensor::outer(const Tensor& vec2) const { return limpid::outer(*this, vec2); }
Tensor Tensor::ger(const Tensor& vec2) const { return limpid::ger(*this, vec2); }
Tensor Tensor::inner(const Tensor& other) const { return limpid::inner(*this, other); }
Tensor Tensor::vdot(const Tensor& other) const { return limpid::vdot(*this, other); }
Tensor Tensor::kron(const Tensor& other) const { return limpid::kron(*this, other); }
Tensor Tensor::cross(const Tensor& other, std::optional<int64_t> dim) const {
  return limpid::cross(*this, other, dim);
}
Tensor Tensor::inverse() const { return limpid::inverse(*this); }
Tensor Tensor::det() const { return limpid::det(*this); }
Tensor Tensor::logdet() const { return limpid::logdet(*this); }
Tensor Tensor::matrix_exp() const { return limpid::matrix_exp(*this); }
std::tuple<Tensor, Tensor> Tensor::slogdet() const { return limpid::slogdet(*this); }
Tensor Tensor::pinverse(double rcond) const { return limpid::pinverse(*this, rcond); }
Tensor Tensor::matrix_power(int64_t n) const { return limpid::matrix_power(*this, n); }
Tensor Tensor::cholesky(bool upper) const { return limpid::cholesky(*this, upper); }
Tensor Tensor::cholesky_inverse(bool upper) const { return limpid::cholesky_inverse(*this, upper); }
Tensor Tensor::cholesky_solve(const Tensor& input2, bool upper) const {
  return limpid::cholesky_solve(*this, input2, upper);
}
Tensor Tensor::norm(const Scalar& p) const { return limpid::norm(*this, p); }
Tensor Tensor::norm(const std::optional<Scalar>& p, DType dtype) const {
  return limpid::norm(*this, p, dtype);
}
Tensor Tensor::norm(const std::optional<Scalar>& p, const Dims& dim, bool keepdim,
                    std::optional<DType> dtype) const {
  return limpid::norm(*this, p, dim, keepdim, dtype);
}
Tensor Tensor::dist(const Tensor& other, const Scalar& p) const {
  return limpid::dist(*this, other, p);
}
Tensor Tensor::renorm(const Scalar& p, int64_t dim, const Scalar& maxnorm) const {
  return limpid::renorm(*this, p, dim, maxnorm);
}

}  // namespace limpid
