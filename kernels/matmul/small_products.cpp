#include "kernels/matmul/small_products.h"

#include "kernels/runtime/parallel.h"

#include <algorithm>

namespace limpid::kernels {

// Long sums pay for a larger tile, and few of them are better taken a vector of terms at a time.
bool is_narrow(int64_t rows, int64_t cols, int64_t depth) {
  return cols < 16 && depth > 0 && depth <= (rows <= 4 ? 15 : cols == 1 ? 24 : 64);
}

bool is_small(int64_t rows, int64_t cols, int64_t depth) {
  const bool fits =
      cols == 1 ? rows <= 4 && depth <= 1024 : rows <= 64 && cols <= 32 && depth <= 64;
  return is_narrow(rows, cols, depth) || (fits && depth > 0);
}

template <class T>
bool gemm_if_narrow(const Product<T>& whole) {
  if (!is_narrow(whole.rows, whole.cols, whole.depth) || whole.cols == 0 || whole.alpha == 0 ||
      whole.a.dtype != dtype_of<T> || whole.b.dtype != dtype_of<T>) {
    return false;
  }
  constexpr int64_t kStripRows = 512;  // Still in cache for the epilogue.
  parallel_for(whole.rows, grain_for(2 * whole.depth + 4), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; row += kStripRows) {
      Product<T> strip = whole;
      strip.rows = std::min(kStripRows, end - row);
      strip.a = whole.a.from(row, 0);
      strip.out += row * whole.out_stride;
      if (whole.beta != 0) strip.addend = whole.addend.from(row, 0);
      table<SmallProducts<T>>().multiply(strip, {});
      if (whole.epilogue) (*whole.epilogue)(row, 0, strip.rows, whole.cols);
    }
  });
  return true;
}

template bool gemm_if_narrow(const Product<float>&);
template bool gemm_if_narrow(const Product<double>&);

}  // namespace limpid::kernels
