// What linear algebra comes down to. An operand is a batch of matrices, [..., rows, columns], and
// two operands have one batch. The CPU computes in float64, whatever the dtype.
//
// An `info` is an int32 for each matrix: 0, or the number from 1 of the pivot that failed.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// Its gradient is 0 where the norm is.
struct VectorNorm {
  static constexpr auto schema =
      "linalg_vector_norm(Tensor self, Scalar ord=2, int[]? dim=None, bool keepdim=False,"
      " dtype? dtype=None) -> Tensor | out";
  Scalar ord;
  std::optional<Dims> dim;
  bool keepdim;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// X such that A X = B, and the info.
struct Solve {
  static constexpr auto schema = "solve(Tensor A, Tensor B, bool check_errors) -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive | kChecksValues;
  bool check_errors;
  Specs shape(Operands in) const;
};

/// X such that A X = B, where only one triangle of A is read.
struct SolveTriangular {
  static constexpr auto schema =
      "solve_triangular(Tensor A, Tensor B, bool upper, bool unitriangular) -> Tensor";
  static constexpr Traits traits = kExpensive;
  bool upper, unitriangular;
  Spec shape(Operands in) const;
};

/// The factor, and the info. Only the factor's triangle is read.
struct Cholesky {
  static constexpr auto schema =
      "linalg_cholesky_ex(Tensor self, bool upper=False, bool check_errors=False) -> (Tensor, "
      "Tensor)";
  static constexpr Traits traits = kExpensive | kChecksValues;
  bool upper, check_errors;
  Specs shape(Operands in) const;
};

/// L below the diagonal and U from it on, the row from 1 that each was swapped with, and the info.
struct Lu {
  static constexpr auto schema =
      "lu_factors(Tensor A, bool check_errors) -> (Tensor, Tensor, Tensor)";
  static constexpr Traits traits = kExpensive | kChecksValues;
  bool check_errors;
  Specs shape(Operands in) const;
};

struct Det {
  static constexpr auto schema = "linalg_det(Tensor A) -> Tensor | out";
  static constexpr Traits traits = kExpensive;
  Spec shape(Operands in) const;
};

struct Slogdet {
  static constexpr auto schema = "linalg_slogdet(Tensor A) -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  Specs shape(Operands in) const;
};

struct Qr {
  static constexpr auto schema = "qr_factors(Tensor A, bool complete) -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  bool complete;
  Specs shape(Operands in) const;
};

/// The eigenvalues in rising order, and the eigenvectors as columns. Only the lower triangle is
/// read.
struct Eigh {
  static constexpr auto schema = "eigh_lower(Tensor A) -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  Specs shape(Operands in) const;
};

/// U, the singular values in falling order, and the transpose of V.
struct Svd {
  static constexpr auto schema =
      "svd_factors(Tensor A, bool full_matrices) -> (Tensor, Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  bool full_matrices;
  Specs shape(Operands in) const;
};

struct MatrixExp {
  static constexpr auto schema = "linalg_matrix_exp(Tensor self) -> Tensor";
  static constexpr Traits traits = kExpensive;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
