// The double product of one block, by Eigen wherever its order of summing is the same for any
// strides.

#include "kernels/matmul/gemm_blocks.h"
#include "kernels/runtime/workspace.h"

// GCC 12 takes the deliberately undefined vectors inside its own AVX-512 intrinsics for mistakes.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include <Eigen/Core>

namespace limpid::kernels {
namespace {

template <int Order>
using Dense = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Order>;
template <class Plain>
using Window = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

template <class Body>
void with_map(const Matrix& matrix, int64_t rows, int64_t cols, const Body& body) {
  const auto* data = static_cast<const double*>(matrix.data);
  if (matrix.col_stride == 1) {
    body(Window<const Dense<Eigen::RowMajor>>(data, rows, cols, {matrix.row_stride}));
  } else {
    body(Window<const Dense<Eigen::ColMajor>>(data, rows, cols, {matrix.col_stride}));
  }
}

// The thin products below sum each element's terms in order, however they walk b.

// Takes Count more terms into the sums of a whole row, for a b whose rows are contiguous.
template <int Count>
void add_terms(const Product<double>& p, int64_t& first, double* sums) {
  const int64_t down = p.b.row_stride, cols = p.cols;
  for (; first + Count <= p.depth; first += Count) {
    const auto* b = static_cast<const double*>(p.b.from(first, 0).data);
    double factors[Count];
    for (int k = 0; k < Count; ++k)
      factors[k] = *static_cast<const double*>(p.a.from(0, first + k).data);
#pragma omp simd
    for (int64_t j = 0; j < cols; ++j) {
      double sum = sums[j];
#pragma GCC unroll 8
      for (int k = 0; k < Count; ++k) sum += factors[k] * b[k * down + j];
      sums[j] = sum;
    }
  }
}

// Takes all the terms into the sums of Count more columns.
template <int Count>
void add_columns(const Product<double>& p, int64_t& first, double* sums) {
  const auto* a = static_cast<const double*>(p.a.data);
  for (; first + Count <= p.cols; first += Count) {
    const auto* b = static_cast<const double*>(p.b.from(0, first).data);
    double own[Count] = {};
    for (int64_t k = 0; k < p.depth; ++k, b += p.b.row_stride) {
#pragma GCC unroll 8
      for (int j = 0; j < Count; ++j) own[j] += a[k * p.a.col_stride] * b[j * p.b.col_stride];
    }
    for (int j = 0; j < Count; ++j) sums[first + j] = own[j];
  }
}

void add_row(const Product<double>& p, int64_t out_step) {
  const Workspace<double> room(p.cols);
  double* sums = room.data();
  int64_t done = 0;
  if (p.b.col_stride == 1) {
    for (int64_t j = 0; j < p.cols; ++j) sums[j] = 0;
    add_terms<8>(p, done, sums);
    add_terms<1>(p, done, sums);
  } else {
    add_columns<8>(p, done, sums);
    add_columns<1>(p, done, sums);
  }
  for (int64_t j = 0; j < p.cols; ++j) p.out[j * out_step] += p.alpha * sums[j];
}

void accumulate(const Product<double>& p) {
  if (p.rows == 1 && p.cols == 1) {
    using Line = Eigen::Map<const Eigen::VectorXd>;
    *p.out += p.alpha * Line(static_cast<const double*>(p.a.data), p.depth)
                            .dot(Line(static_cast<const double*>(p.b.data), p.depth));
    return;
  }
  if (p.cols == 1) {
    return add_row({1, p.rows, p.depth, p.b.transposed(), p.a.transposed(), p.out, 0, p.alpha},
                   p.out_stride);
  }
  if (p.rows == 1 || p.rows + p.cols + p.depth < EIGEN_GEMM_TO_COEFFBASED_THRESHOLD) {
    for (int64_t i = 0; i < p.rows; ++i) {
      add_row({1, p.cols, p.depth, p.a.from(i, 0), p.b, p.out + i * p.out_stride, 0, p.alpha}, 1);
    }
    return;
  }
  Window<Dense<Eigen::RowMajor>> out(p.out, p.rows, p.cols, {p.out_stride});
  with_map(p.a, p.rows, p.depth, [&](const auto& a) {
    with_map(p.b, p.depth, p.cols, [&](const auto& b) { out.noalias() += p.alpha * a * b; });
  });
}

}  // namespace

template <Level>
const DoubleBlocks& DoubleBlocks::at() {
  static constexpr DoubleBlocks kTable{kernels::accumulate};
  return kTable;
}
template const DoubleBlocks& DoubleBlocks::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
