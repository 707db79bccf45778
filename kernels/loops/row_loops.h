// The inner loops of reductions, scans, softmax and normalisation.
//
// Each touches exactly the elements that it is given, and the order in which it adds them depends
// on their count and the level alone. Long sums are taken in blocks, so their error does not grow.
#pragma once

#include <limpid/core/dtype.h>
#include "kernels/runtime/level.h"

#include <cstddef>

namespace limpid::kernels {

/// Some lines of a result and of up to two operands, as lines.h hands them out.
///
/// The elements of a line are adjacent, and lines start `pitch` bytes apart. Or, if `across`, the
/// lines are adjacent and a line's elements lie `pitch` apart, so that each lane of a vector takes
/// a line. Then zeros fill up the last vector, and the result takes the first operand's place.
struct LineBatch {
  static constexpr int kMostOperands = 3;
  static constexpr int64_t kMostAcross = 512;

  std::byte* data[kMostOperands];
  int64_t pitch[kMostOperands];
  int64_t lines, length;
  bool across;
};

using BatchLoop = void (*)(const LineBatch& batch);

/// Max and Min give NaN if they meet one, and NanSum skips it. NanSum and SumOfSquares are for
/// floating point, and Product for double.
enum class ReduceOp : std::uint8_t { Sum, Max, Min, NanSum, SumOfSquares, Product };

/// For float, double and int64_t; for uint8_t and int32_t it has only the steps of Max and Min.
/// A block's rows start `pitch` elements apart.
///
/// A line is reduced in one order, however it lies. Element i goes to partial result i % `lanes`.
/// Each of those takes its elements `kTogether` at a time, and they are then merged in pairs.
template <class T>
struct ReduceLoops {
  static constexpr int64_t kTogether = 8;

  struct Steps {
    /// All of that for each row: sets `out[r]` to the reduction of row r.
    void (*rows)(T* out, const void* block, int64_t pitch, int64_t rows, int64_t count);
    /// Adds column c to the partial result `out[c]`, or `starts` it.
    void (*columns)(T* out, const void* block, int64_t pitch, int64_t rows, int64_t count,
                    bool starts);
    /// All of that for each column, of at most `kTogether * lanes` rows.
    void (*short_columns)(T* out, const void* block, int64_t pitch, int64_t rows, int64_t count);
    /// Merges only the first `lanes / 4` partial results. The caller merges the four quarters.
    void (*quarter_columns)(T* out, const void* block, int64_t pitch, int64_t rows, int64_t count);
  };
  int64_t lanes;
  /// The steps that read elements of `dtype`, or null. Besides T, sums read 16-bit floats and
  /// products read floats.
  const Steps* (*steps)(ReduceOp op, DType dtype);
  void (*divide)(T* row, int64_t count, T divisor);
  void (*take_roots)(T* row, int64_t count);
  /// The first index that holds `value`, which may be NaN. There is one.
  int64_t (*find)(const T* row, int64_t count, T value);
  /// Only across: the first index of the least element, then of the greatest, as a T.
  BatchLoop find_extreme[2];
  /// Running sums, then running products, in double or with integers that wrap.
  BatchLoop scan[2];

  const Steps& operator[](ReduceOp op) const { return *steps(op, dtype_of<T>); }

  template <Level>
  static const ReduceLoops& at();
};

/// For float and double. Each array holds the plain function, then that with the logarithm.
template <class T>
struct SoftmaxLoops {
  BatchLoop forward[2];
  /// The operands are the gradient and the forward result.
  BatchLoop backward[2];
  BatchLoop logsumexp;

  template <Level>
  static const SoftmaxLoops& at();
};

/// What is known of the elements seen so far.
struct Moments {
  double count = 0, mean = 0;
  double squares = 0;  ///< The sum of the squared distances from the mean.
};

/// The sums of a gradient, and of its products with `x - mean`.
struct GradientSums {
  double plain = 0, by_deviation = 0;
};

/// `(x - mean) * slope + shift + grad * scale`: without `grad` a normalised value, and with it the
/// input's gradient.
template <class T>
struct Affine {
  T mean, slope, shift, scale;
};

/// A null `weight` or `bias` is left out.
template <class T>
struct LayerNormTerms {
  const T *weight, *bias;
  double eps;
  bool center;
};

/// For float and double. A null `grad` is left out.
template <class T>
struct NormLoops {
  int64_t lanes;
  void (*layer_norm)(const LineBatch& batch, const LayerNormTerms<T>& terms);
  /// The operands are the input and the gradient. Adds to the parameters' gradients, which across
  /// have `lanes` partial sums for each element.
  void (*layer_norm_backward)(const LineBatch& batch, const LayerNormTerms<T>& terms,
                              T* weight_grad, T* bias_grad);
  /// Only across: the squared distances from the mean over `divisor`, or the root of that.
  void (*dispersion)(const LineBatch& batch, double divisor, bool root);

  void (*add_moments)(Moments& moments, const T* x, int64_t count);
  void (*add_gradient_sums)(GradientSums& sums, const T* grad, const T* x, int64_t count, T mean);
  void (*apply)(T* out, const T* grad, const T* x, int64_t count, const Affine<T>& map);

  /// The last two for adjacent rows whose columns each have numbers of their own. A null `grad`
  /// makes the sums those of `x - mean` and of its square.
  void (*add_column_sums)(double* plain, double* by_deviation, const T* grad, const T* x,
                          int64_t rows, int64_t count, const T* means);
  void (*apply_to_columns)(T* out, const T* grad, const T* x, int64_t count, Affine<const T*> map);

  template <Level>
  static const NormLoops& at();
};

}  // namespace limpid::kernels
