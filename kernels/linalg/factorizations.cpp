// Eigen's decompositions are slow to compile, so they are here alone, for one type of matrix.
#include "kernels/linalg/factorizations.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>

namespace limpid::kernels::linalg {
namespace {

using Eigen::Index;
using Matrix = Eigen::MatrixXd;
using Rows = Eigen::Map<Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

// A copy is aligned, so that no sum's order depends on where the matrix lay.
Matrix read(Block block) { return Rows(block.data, block.rows, block.columns); }
void write(Block block, const Matrix& matrix) {
  Rows(block.data, block.rows, block.columns) = matrix;
}

void fill_with_nan(std::initializer_list<Block> blocks) {
  for (const Block& block : blocks) {
    std::fill_n(block.data, block.rows * block.columns, std::numeric_limits<double>::quiet_NaN());
  }
}

bool factorise(const Matrix& a, Matrix& lower) {
  const Eigen::LLT<Matrix> llt(a);
  lower = llt.matrixL();
  return llt.info() == Eigen::Success && !lower.hasNaN();
}

}  // namespace

std::int64_t solve(Block a, Block b, Block x) {
  const Eigen::PartialPivLU<Matrix> lu(read(a));
  if (b.columns > 0) write(x, lu.solve(read(b)));
  for (Index i = 0; i < a.rows; ++i) {
    if (lu.matrixLU()(i, i) == 0) return i + 1;
  }
  return 0;
}

void solve_triangular(Block a, Block b, bool upper, bool unit, Block x) {
  if (b.columns == 0) return;
  Matrix triangle = read(a), solution = read(b);
  if (unit) triangle.diagonal().setOnes();
  if (upper) {
    triangle.triangularView<Eigen::Upper>().solveInPlace(solution);
  } else {
    triangle.triangularView<Eigen::Lower>().solveInPlace(solution);
  }
  write(x, solution);
}

std::int64_t cholesky(Block a, bool upper, Block factor) {
  Matrix matrix = read(a), lower;
  if (upper) matrix.transposeInPlace();
  const bool is_definite = factorise(matrix, lower);
  if (upper) lower.transposeInPlace();
  write(factor, lower);
  if (is_definite) return 0;
  Index good = 0, bad = a.rows;
  while (bad - good > 1) {
    const Index order = (good + bad) / 2;
    (factorise(matrix.topLeftCorner(order, order), lower) ? good : bad) = order;
  }
  return bad;
}

Determinant determinant(Block a) {
  const Eigen::PartialPivLU<Matrix> lu(read(a));
  const auto parity = static_cast<double>(lu.permutationP().determinant());
  Determinant result{parity, parity, 0};
  for (Index i = 0; i < a.rows; ++i) {
    const double pivot = lu.matrixLU()(i, i);
    result.value *= pivot;
    result.sign *= pivot > 0 ? 1 : pivot < 0 ? -1 : pivot;
    result.log_size += std::log(std::abs(pivot));
  }
  return result;
}

void qr(Block a, Block q, Block r) {
  const Eigen::HouseholderQR<Matrix> factors(read(a));
  Matrix basis = Matrix::Identity(q.rows, q.columns);
  basis.applyOnTheLeft(factors.householderQ());
  write(q, basis);
  write(r, factors.matrixQR().topRows(r.rows).triangularView<Eigen::Upper>());
}

void eigh(Block a, Block values, Block vectors) {
  const Matrix lower = read(a).triangularView<Eigen::Lower>();
  if (!lower.allFinite()) return fill_with_nan({values, vectors});
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(lower);
  if (solver.info() != Eigen::Success) return fill_with_nan({values, vectors});
  std::copy_n(solver.eigenvalues().data(), a.rows, values.data);
  write(vectors, solver.eigenvectors());
}

void svd(Block a, Block u, Block values, Block vh) {
  const Matrix matrix = read(a);
  if (!matrix.allFinite()) return fill_with_nan({u, values, vh});
  const Eigen::JacobiSVD<Matrix, Eigen::HouseholderQRPreconditioner> factors(
      matrix, (u.columns > values.rows ? Eigen::ComputeFullU : Eigen::ComputeThinU) |
                  (vh.rows > values.rows ? Eigen::ComputeFullV : Eigen::ComputeThinV));
  write(u, factors.matrixU());
  std::copy_n(factors.singularValues().data(), values.rows, values.data);
  write(vh, factors.matrixV().transpose());
}

// Halves the matrix down to a norm below 1, sums Taylor's series, and squares as often as it
// halved.
void exponential(Block a, Block result) {
  constexpr int kTerms = 18;
  Matrix small = read(a);
  if (!small.allFinite()) return fill_with_nan({result});
  int halvings = 0;
  std::frexp(small.cwiseAbs().colwise().sum().maxCoeff(), &halvings);
  halvings = std::max(halvings, 0);
  small *= std::ldexp(1.0, -halvings);
  Matrix sum = Matrix::Identity(a.rows, a.rows);
  for (int term = kTerms; term > 0; --term) {
    sum = small * sum;
    sum /= term;
    sum.diagonal().array() += 1;
  }
  for (int i = 0; i < halvings; ++i) sum = sum * sum;
  write(result, sum);
}

}  // namespace limpid::kernels::linalg
