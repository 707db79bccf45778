// Products whose rows are about as short as a vector, alone or in batches. Packing them, or even
// deciding how to, would take longer than the arithmetic.
#pragma once

#include "kernels/matmul/gemm.h"
#include "kernels/runtime/level.h"

namespace limpid::kernels {

/// Products of one shape whose operands are evenly spaced. The strides count elements.
struct Batch {
  int64_t count = 1, a_stride = 0, b_stride = 0, out_stride = 0;
};

/// Whether a product alone, or one of a batch, is for `SmallProducts`.
bool is_narrow(int64_t rows, int64_t cols, int64_t depth);
bool is_small(int64_t rows, int64_t cols, int64_t depth);

/// `gemm` for a narrow product whose operands are of type T. Returns false for any other.
template <class T>
bool gemm_if_narrow(const Product<T>& product);

template <class T>
struct SmallProducts {
  /// On one thread, for operands of type T. It does not call the epilogue.
  void (*multiply)(const Product<T>& first, const Batch& batch);
  /// The same for one column and no addend, a vector of terms at a time, and so with other bits.
  void (*take_dots)(const Product<T>& first, const Batch& batch);

  template <Level>
  static const SmallProducts& at();
};

}  // namespace limpid::kernels
