// Kernels of linear algebra. Threads share the matrices of a batch.
#include <limpid/ops/linalg.h>

#include <limpid/kernels/kernel.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "kernels/linalg/factorizations.h"
#include "kernels/loops/copy.h"
#include "kernels/runtime/parallel.h"

#include <algorithm>
#include <cmath>

namespace limpid::kernels {
namespace {

using namespace ops;
using linalg::Block;

// A matrix of each operand, and then what it gives in each result.
using Blocks = std::span<const Block>;
using Body = detail::FunctionRef<void(Blocks)>;

// Gives the results in float64. Operand 0 has elements.
Results computed(Operands in, Operands out, Body body) {
  const int64_t batch_rank = in[0].dim() - 2;
  Results operands, results;
  for (const Tensor& operand : in) operands.push_back(packed(operand, kFloat64));
  for (const Tensor& result : out) results.push_back(detail::allocate({result.sizes(), kFloat64}));
  const int64_t area = in[0].size(-2) * in[0].size(-1);
  parallel_for(
      in[0].numel() / area, grain_for(area * in[0].size(-1)), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          detail::SmallVector<Block, 4> blocks;
          for (const Results* tensors : {&operands, &results}) {
            for (const Tensor& tensor : *tensors) {
              Dims sides = tensor.sizes().slice(batch_rank);
              sides.resize(2, 1);
              blocks.push_back(
                  {detail::data<double>(tensor) + i * sides[0] * sides[1], sides[0], sides[1]});
            }
          }
          body(blocks);
        }
      });
  return results;
}

// `failure`, unless it is null, refuses a matrix whose info, which is the last result, is not 0.
void run(Operands in, Operands out, Body body, const char* failure = nullptr) {
  if (in[0].numel() == 0) {
    // What has elements still is a basis, or a number that is 0.
    for (const Tensor& result : out) {
      if (result.dim() < in[0].dim()) {
        kernels::fill(result, 0);
      } else {
        kernels::copy(result,
                      eye(result.size(-2), result.size(-1), result.dtype()).expand(result.sizes()));
      }
    }
    return;
  }
  const Results results = computed(in, out, body);
  for (int64_t i = 0; failure != nullptr && i < results.back().numel(); ++i) {
    const auto info = static_cast<int64_t>(detail::data<double>(results.back())[i]);
    require(info == 0, failure, in[0].dim() > 2 ? text("matrix {} of the batch", i) : "the matrix",
            info);
  }
  for (std::size_t i = 0; i < out.size(); ++i) kernels::copy(out[i], results[i]);
}

constexpr const char* kSingular = "{} is singular: pivot {} is zero";

void solve(const Solve& op, Operands in, Operands out) {
  run(
      in, out, [](Blocks b) { *b[3].data = linalg::solve(b[0], b[1], b[2]); },
      op.check_errors ? kSingular : nullptr);
}

void cholesky(const Cholesky& op, Operands in, Operands out) {
  run(
      in, out, [&](Blocks b) { *b[2].data = linalg::cholesky(b[0], op.upper, b[1]); },
      op.check_errors ? "{} is not positive definite, from its leading minor of order {} on"
                      : nullptr);
}

// Eigen has this for square matrices alone. Returns the info.
int64_t eliminate(Block a, double* pivots) {
  const auto row = [&](int64_t i) { return a.data + i * a.columns; };
  int64_t info = 0;
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    int64_t best = k;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(best)[k])) best = i;
    }
    pivots[k] = static_cast<double>(best + 1);
    if (best != k) std::swap_ranges(row(k), row(k + 1), row(best));
    if (row(k)[k] == 0 && info == 0) info = k + 1;
    for (int64_t i = k + 1; row(k)[k] != 0 && i < a.rows; ++i) {
      const double factor = row(i)[k] /= row(k)[k];
      for (int64_t j = k + 1; j < a.columns; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return info;
}

void lu(const Lu& op, Operands in, Operands out) {
  const auto factorise = [](Blocks b) {
    std::copy_n(b[0].data, b[0].rows * b[0].columns, b[1].data);
    *b[3].data = eliminate(b[1], b[2].data);
  };
  run(in, out, factorise, op.check_errors ? kSingular : nullptr);
}

void det(const Det& /*op*/, Operands in, Operands out) {
  if (in[0].numel() == 0) return kernels::fill(out[0], 1);
  run(in, out, [](Blocks b) { *b[1].data = linalg::determinant(b[0]).value; });
}

void slogdet(const Slogdet& /*op*/, Operands in, Operands out) {
  run(in, out, [](Blocks b) {
    const linalg::Determinant determinant = linalg::determinant(b[0]);
    *b[1].data = determinant.sign;
    *b[2].data = determinant.log_size;
  });
  if (in[0].numel() == 0) kernels::fill(out[0], 1);
}

}  // namespace

void install_linalg() {
  set_kernel<Solve>(solve);
  set_kernel<Cholesky>(cholesky);
  set_kernel<Lu>(lu);
  set_kernel<Det>(det);
  set_kernel<Slogdet>(slogdet);
  set_kernel<SolveTriangular>([](const SolveTriangular& op, Operands in, Operands out) {
    run(in, out,
        [&](Blocks b) { linalg::solve_triangular(b[0], b[1], op.upper, op.unitriangular, b[2]); });
  });
  set_kernel<Qr>([](const Qr&, Operands in, Operands out) {
    run(in, out, [](Blocks b) { linalg::qr(b[0], b[1], b[2]); });
  });
  set_kernel<Eigh>([](const Eigh&, Operands in, Operands out) {
    run(in, out, [](Blocks b) { linalg::eigh(b[0], b[1], b[2]); });
  });
  set_kernel<Svd>([](const Svd&, Operands in, Operands out) {
    run(in, out, [](Blocks b) { linalg::svd(b[0], b[1], b[2], b[3]); });
  });
  set_kernel<MatrixExp>([](const MatrixExp&, Operands in, Operands out) {
    run(in, out, [](Blocks b) { linalg::exponential(b[0], b[1]); });
  });
}

}  // namespace limpid::kernels
