// Linear algebra on batches of matrices, [..., rows, columns]. An `info` is an int32 for each
// matrix: 0, or the number from 1 of the pivot that failed.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// X such that a X = b, or without `left` X a = b. `b` holds matrices or vectors.
Tensor linalg_solve(const Tensor& a, const Tensor& b, bool left = true);
/// `linalg_solve` and its info. It refuses a singular matrix only with `check_errors`.
std::tuple<Tensor, Tensor> linalg_solve_ex(const Tensor& a, const Tensor& b, bool left = true,
                                           bool check_errors = false);
/// `linalg_solve` for one triangle of `self`, whose diagonal is taken as ones if `unitriangular`.
Tensor linalg_solve_triangular(const Tensor& self, const Tensor& b, bool upper, bool left = true,
                               bool unitriangular = false);
/// The inverse.
Tensor linalg_inv(const Tensor& a);
/// The inverse and its info.
std::tuple<Tensor, Tensor> linalg_inv_ex(const Tensor& a, bool check_errors = false);
/// Another name for `linalg_inv`.
Tensor inverse(const Tensor& self);
/// The triangular L with L * L.mT() = self, or if `upper` its transpose.
Tensor linalg_cholesky(const Tensor& self, bool upper = false);
/// The Cholesky factor and its info.
std::tuple<Tensor, Tensor> linalg_cholesky_ex(const Tensor& self, bool upper = false,
                                              bool check_errors = false);
/// Another name for `linalg_cholesky`.
Tensor cholesky(const Tensor& self, bool upper = false);
/// X such that A X = self, given the Cholesky factor of A.
Tensor cholesky_solve(const Tensor& self, const Tensor& input2, bool upper = false);
/// The inverse of a matrix, given its Cholesky factor.
Tensor cholesky_inverse(const Tensor& self, bool upper = false);
/// The determinant.
Tensor linalg_det(const Tensor& a);
/// Another name for `linalg_det`.
Tensor det(const Tensor& self);
/// The sign of the determinant, and the logarithm of its size.
std::tuple<Tensor, Tensor> linalg_slogdet(const Tensor& a);
/// Another name for `linalg_slogdet`.
std::tuple<Tensor, Tensor> slogdet(const Tensor& self);
/// The logarithm of the determinant, which is NaN if that is negative.
Tensor logdet(const Tensor& self);
/// An orthogonal Q and a triangular R, in the mode "reduced", "complete" or "r".
std::tuple<Tensor, Tensor> linalg_qr(const Tensor& a, std::string_view mode = "reduced");
/// The rising eigenvalues and the eigenvectors of the symmetric matrix with this "L" or "U"
/// triangle.
std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& self, std::string_view uplo = "L");
/// The eigenvalues of `linalg_eigh`.
Tensor linalg_eigvalsh(const Tensor& self, std::string_view uplo = "L");
/// U, the falling singular values and V.mT(). `driver` means nothing.
std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& a, bool full_matrices = true,
                                              std::optional<std::string_view> driver = {});
/// The singular values of `linalg_svd`.
Tensor linalg_svdvals(const Tensor& a, std::optional<std::string_view> driver = {});
/// The pseudoinverse. A singular value counts as 0 up to `atol`, or `rtol` times the largest.
Tensor linalg_pinv(const Tensor& self, std::optional<double> atol = {},
                   std::optional<double> rtol = {}, bool hermitian = false);
/// `linalg_pinv` with `rcond` for its `rtol`.
Tensor linalg_pinv(const Tensor& self, double rcond, bool hermitian = false);
/// Another name for that.
Tensor pinverse(const Tensor& self, double rcond = 1e-15);
/// The number of singular values that `linalg_pinv` would keep.
Tensor linalg_matrix_rank(const Tensor& self, std::optional<double> atol = {},
                          std::optional<double> rtol = {}, bool hermitian = false);
/// The product of `n` copies of the matrix, or of its inverse if `n` is negative.
Tensor linalg_matrix_power(const Tensor& self, int64_t n);
/// Another name for `linalg_matrix_power`.
Tensor matrix_power(const Tensor& self, int64_t n);
/// The exponential of the matrix.
Tensor linalg_matrix_exp(const Tensor& self);
/// Another name for `linalg_matrix_exp`.
Tensor matrix_exp(const Tensor& self);
/// A permutation P, a lower triangle L with ones on its diagonal and an upper triangle U, whose
/// product is `a`. As in PyTorch on the CPU, `pivot` must be true.
std::tuple<Tensor, Tensor, Tensor> linalg_lu(const Tensor& a, bool pivot = true);
/// L and U in one matrix, and for each row the one that it was swapped with, counting from 1.
std::tuple<Tensor, Tensor> linalg_lu_factor(const Tensor& a, bool pivot = true);
/// `linalg_lu_factor` and its info. It refuses a singular matrix only with `check_errors`.
std::tuple<Tensor, Tensor, Tensor> linalg_lu_factor_ex(const Tensor& a, bool pivot = true,
                                                       bool check_errors = false);
/// P, L and U from the results of `linalg_lu_factor`. What is not asked for is empty.
std::tuple<Tensor, Tensor, Tensor> lu_unpack(const Tensor& lu, const Tensor& pivots,
                                             bool unpack_data = true, bool unpack_pivots = true);
/// `linalg_solve` for the matrix with these factors, or with `adjoint` for its transpose.
Tensor linalg_lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left = true,
                       bool adjoint = false);
/// The smallest X that brings `self` X nearest to `b`; then the squared errors, the rank and the
/// singular values, which are empty unless LAPACK's `driver` gives them.
std::tuple<Tensor, Tensor, Tensor, Tensor> linalg_lstsq(
    const Tensor& self, const Tensor& b, std::optional<double> rcond = {},
    std::optional<std::string_view> driver = {});
/// The norm of the matrix times that of its inverse.
Tensor linalg_cond(const Tensor& self, const std::optional<Scalar>& p = {});
Tensor linalg_cond(const Tensor& self, std::string_view p);
/// Adds a last dimension with the first `n` powers of each element, from the 0th.
Tensor linalg_vander(const Tensor& x, std::optional<int64_t> n = {});

}  // namespace limpid
