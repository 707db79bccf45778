// The general matrix product, on raw memory:  out = alpha * a * b + beta * addend.
//
// The order in which an element's terms are summed depends on the sizes, never on the strides of a
// and b or on the number of threads. So a view and its copy give the same bits.
#pragma once

#include <limpid/core/dtype.h>
#include <limpid/core/function_ref.h>

namespace limpid::kernels {

/// A matrix that is read. Strides count elements, and may be zero.
struct Matrix {
  const void* data = nullptr;
  DType dtype = kFloat32;
  int64_t row_stride = 0, col_stride = 0;

  Matrix() = default;
  [[gnu::always_inline]] Matrix(const void* first, DType type, int64_t down, int64_t across)
      : data(first), dtype(type), row_stride(down), col_stride(across) {}
  template <class T>
  [[gnu::always_inline]] Matrix(const T* first, int64_t down, int64_t across = 1)
      : Matrix(first, dtype_of<T>, down, across) {}

  /// The part whose first element is [row][col].
  [[gnu::always_inline]] Matrix from(int64_t row, int64_t col) const {
    const int64_t bytes = (row * row_stride + col * col_stride) * element_size(dtype);
    return {static_cast<const char*>(data) + bytes, dtype, row_stride, col_stride};
  }
  [[gnu::always_inline]] Matrix transposed() const { return {data, dtype, col_stride, row_stride}; }
};

/// Is told of each finished part of a result while that is still in cache, and may change it.
/// The parts cover the result once. Several threads may call at a time.
using Epilogue = detail::FunctionRef<void(int64_t row, int64_t col, int64_t rows, int64_t cols)>;

/// T is the type of the sums: float, double or int64_t, which wraps around.
template <class T>
struct Product {
  int64_t rows, cols, depth;
  Matrix a, b;  ///< rows x depth and depth x cols. Of type T, or 16-bit floats if T is float.
  T* out;       ///< Row-major. Overlaps neither a nor b.
  int64_t out_stride;
  T alpha = 1;    ///< If it is zero, a and b are not read.
  T beta = 0;     ///< If it is zero, the addend is not read.
  Matrix addend;  ///< Of type T, with a column stride of 0 or 1. May be `out` itself.
  const Epilogue* epilogue = nullptr;
  /// What `pack_operand` made, if anything. With `kMaxLanes` columns or more, b is then not read.
  const float* packed_b = nullptr;
  /// A matrix that lies like `out` and that the epilogue will read, to be fetched meanwhile.
  const float* companion = nullptr;
};

void gemm(const Product<float>& product);
void gemm(const Product<double>& product);
void gemm(const Product<int64_t>& product);

/// Whether `gemm` reads panels of b at these sizes, so that `packed_b` changes no bit.
bool reads_packed(int64_t rows, int64_t cols, int64_t depth);
/// Copies b to `packed_size` floats, in the order in which `gemm` reads it at the current level.
void pack_operand(const Matrix& b, int64_t depth, int64_t cols, float* target);
int64_t packed_size(int64_t depth, int64_t cols);

/// About how many elements could be added in the time of a product: the measure of `grain_for`.
constexpr int64_t product_work(int64_t rows, int64_t cols, int64_t depth) {
  return (rows + 4) * cols * depth / 8;
}

constexpr int64_t ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }

/// The size, a multiple of `unit`, that cuts `count` evenly into few pieces of at most `limit`.
constexpr int64_t even_piece(int64_t count, int64_t limit, int64_t unit = 1) {
  return count > 0 ? ceil_div(ceil_div(count, ceil_div(count, limit)), unit) * unit : unit;
}

}  // namespace limpid::kernels
