// The double product of one block, by Eigen.

#include <limpid/kernels/gemm_blocks.h>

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

void accumulate(const Product<double>& p) {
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
