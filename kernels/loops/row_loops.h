// The inner loops of reductions, softmax and normalisation, on rows of adjacent elements.
//
// Each touches exactly `count` elements of a row, and the order in which it adds them depends on
// that count and the level alone. Long sums are taken in blocks, so their error does not grow.
#pragma once

#include <limpid/core/dtype.h>
#include "kernels/runtime/level.h"

namespace limpid::kernels {

/// Max and Min give NaN if they meet one.
enum class ReduceOp : std::uint8_t { Sum, Max, Min };

/// For float, double and int64_t. A block's rows start `pitch` elements apart.
template <class T>
struct ReduceLoops {
  struct Pair {
    /// Sets `out[r * out_pitch]` to the reduction of row r.
    void (*rows)(T* out, int64_t out_pitch, const T* block, int64_t pitch, int64_t rows,
                 int64_t count);
    /// Sets `out[c]` to the reduction of column c, whatever the other columns and their count.
    void (*columns)(T* out, const T* block, int64_t pitch, int64_t rows, int64_t count);
  };
  Pair by_op[3];
  /// The first index that holds `value`, which may be NaN. There is one.
  int64_t (*find)(const T* row, int64_t count, T value);

  const Pair& operator[](ReduceOp op) const { return by_op[static_cast<int>(op)]; }

  template <Level>
  static const ReduceLoops& at();
};

/// For float and double. Each array holds the plain function, then that with the logarithm.
template <class T>
struct SoftmaxLoops {
  void (*forward[2])(T* out, const T* row, int64_t count);
  void (*backward[2])(T* out, const T* grad, const T* result, int64_t count);
  T (*logsumexp)(const T* row, int64_t count);

  template <Level>
  static const SoftmaxLoops& at();
};

/// What is known of the elements seen so far.
struct Moments {
  double count = 0, mean = 0;
  double squares = 0;  ///< The sum of the squared distances from the mean.
};

/// With h = grad * weight, the sums of h and of h * (x - mean).
struct GradientSums {
  double plain = 0, by_deviation = 0;
};

/// For float and double. A null `weight` or `bias` is left out.
template <class T>
struct NormLoops {
  void (*add_moments)(Moments& moments, const T* x, int64_t count);
  double (*sum_of_squares)(const T* x, int64_t count);
  /// out = ((x - mean) * scale + shift) * weight + bias
  void (*normalize)(T* out, const T* x, const T* weight, const T* bias, int64_t count, T mean,
                    T scale, T shift);
  void (*add_gradient_sums)(GradientSums& sums, const T* grad, const T* weight, const T* x,
                            int64_t count, T mean);
  /// out = grad * weight * scale + (x - mean) * slope + shift
  void (*input_gradient)(T* out, const T* grad, const T* weight, const T* x, int64_t count, T mean,
                         T scale, T slope, T shift);
  /// weight_grad += grad * (x - mean) * scale, and bias_grad += grad
  void (*add_parameter_gradients)(T* weight_grad, T* bias_grad, const T* grad, const T* x,
                                  int64_t count, T mean, T scale);

  template <Level>
  static const NormLoops& at();
};

}  // namespace limpid::kernels
