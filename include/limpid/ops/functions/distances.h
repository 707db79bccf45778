// Norms of vectors and matrices, and the distances that they give. The p-norm of a vector is
// sum(|x|^p)^(1/p); for 0 it counts what is not zero, and for an infinity it is an extreme of |x|.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// The p-norm over the dimensions, or over all.
Tensor linalg_vector_norm(const Tensor& self, const Scalar& ord = 2,
                          const std::optional<Dims>& dim = {}, bool keepdim = false,
                          std::optional<DType> dtype = {});
/// The largest sum of a column (1), singular value (2) or sum of a row (infinity); for a negative
/// `ord`, the smallest.
Tensor linalg_matrix_norm(const Tensor& self, const Scalar& ord, const Dims& dim = {-2, -1},
                          bool keepdim = false, std::optional<DType> dtype = {});
/// The Frobenius norm, "fro", or the sum of the singular values, "nuc".
Tensor linalg_matrix_norm(const Tensor& self, std::string_view ord = "fro",
                          const Dims& dim = {-2, -1}, bool keepdim = false,
                          std::optional<DType> dtype = {});
/// The norm of vectors or matrices, as there are one or two dimensions. Without `ord`, the 2-norm
/// of the elements.
Tensor linalg_norm(const Tensor& self, const std::optional<Scalar>& ord = {},
                   const std::optional<Dims>& dim = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});
/// The norm "fro" or "nuc" of matrices.
Tensor linalg_norm(const Tensor& self, std::string_view ord, const std::optional<Dims>& dim = {},
                   bool keepdim = false, std::optional<DType> dtype = {});
/// The p-norm of all elements.
Tensor norm(const Tensor& self, const Scalar& p = 2);
/// The same, in another dtype.
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, DType dtype);
/// The p-norm over the dimensions.
Tensor norm(const Tensor& self, const std::optional<Scalar>& p, const Dims& dim,
            bool keepdim = false, std::optional<DType> dtype = {});
/// Scales down each slice along `dim` to a p-norm of at most `maxnorm`.
Tensor renorm(const Tensor& self, const Scalar& p, int64_t dim, const Scalar& maxnorm);
/// The p-norm of the difference.
Tensor dist(const Tensor& self, const Tensor& other, const Scalar& p = 2);
/// The p-norm of each row of x1 - x2 + eps.
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p = 2, double eps = 1e-6,
                         bool keepdim = false);
/// The distance from each row of `x1` to each of `x2`. For a `p` of 2 it is a matrix product if
/// `compute_mode` is 1, never if it is 2, and otherwise for more than 25 rows.
Tensor cdist(const Tensor& x1, const Tensor& x2, double p = 2,
             std::optional<int64_t> compute_mode = {});
/// The distance from each row of a matrix to each later one, as a list.
Tensor pdist(const Tensor& self, double p = 2);
/// The cosine of the angle between vectors along `dim`, whose lengths count as at least `eps`.
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim = 1, double eps = 1e-8);

}  // namespace limpid
