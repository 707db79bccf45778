// Linear algebra on one matrix of doubles. No matrix is empty, and each result has its sizes
// already.
#pragma once

#include <cstdint>

namespace limpid::kernels::linalg {

/// Lies row by row. A vector is a column.
struct Block {
  double* data;
  std::int64_t rows, columns;
};

/// Returns 0, or the number from 1 of the first pivot that is zero. `b` may have no columns.
std::int64_t solve(Block a, Block b, Block x);
void solve_triangular(Block a, Block b, bool upper, bool unit, Block x);
/// Returns 0, or the order of the first leading minor that is not positive definite.
std::int64_t cholesky(Block a, bool upper, Block factor);

struct Determinant {
  double value, sign, log_size;
};
Determinant determinant(Block a);

void qr(Block a, Block q, Block r);
/// These two give NaN for a matrix that is not finite.
void eigh(Block a, Block values, Block vectors);
void svd(Block a, Block u, Block values, Block vh);
void exponential(Block a, Block result);

}  // namespace limpid::kernels::linalg
