// Reductions, and the operators that work along one dimension: scans, softmax and sorting.
//
// The rest of the family are composites: `max` is `amax`, `any` is `amax` of bools, and `max.dim`,
// `sort` and `topk` gather at the indexes that `argmax` or `argtopk` gives.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// The dimensions that a reduction takes out of a tensor. An empty or absent list names them all.
class Reduced {
 public:
  /// Refuses a dimension that is out of range or named twice.
  Reduced(const Dims& dims, int64_t rank);
  Reduced(const std::optional<Dims>& dims, int64_t rank) : Reduced(dims ? *dims : Dims(), rank) {}
  Reduced(const std::optional<int64_t>& dim, int64_t rank)
      : Reduced(dim ? Dims(*dim) : Dims(), rank) {}

  bool has(int64_t dim) const { return (bits_ >> dim & 1U) != 0; }
  /// How many elements go into each of the result's.
  int64_t count(const Dims& sizes) const;
  Dims result_sizes(const Dims& sizes, bool keepdim) const;

 private:
  std::uint64_t bits_;
};

/// Each element is converted to `dtype` first. Without one, bools and integers give int64.
struct Sum {
  static constexpr auto schema =
      "sum.dim_IntList(Tensor self, int[]? dim, bool keepdim=False, dtype? dtype=None) -> Tensor"
      " | out";
  static constexpr Traits traits = kCasts;
  std::optional<Dims> dim;
  bool keepdim;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
};

/// Of floats. A NaN counts as zero.
struct NanSum {
  static constexpr auto schema = "_nansum(Tensor self, int[] dim, bool keepdim) -> Tensor";
  Dims dim;
  bool keepdim;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

struct Mean {
  static constexpr auto schema =
      "mean.dim(Tensor self, int[]? dim, bool keepdim=False, dtype? dtype=None) -> Tensor | out";
  static constexpr Traits traits = kCasts;
  std::optional<Dims> dim;
  bool keepdim;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
};

/// `std` is a primitive because a float32 may hold a standard deviation but not its square.
template <bool kRoot>
struct Dispersion {
  static constexpr auto schema =
      kRoot ? "std.correction(Tensor self, int[]? dim=None, Scalar? correction=None,"
              " bool keepdim=False) -> Tensor"
            : "var.correction(Tensor self, int[]? dim=None, Scalar? correction=None,"
              " bool keepdim=False) -> Tensor | out";
  static constexpr Traits traits = kCasts;
  std::optional<Dims> dim;
  std::optional<Scalar> correction;
  bool keepdim;
  Spec shape(Operands in) const;
  /// What the sum of `count` squared deviations is divided by. It may be 0.
  double divisor(int64_t count) const;
};
using Var = Dispersion<false>;
using Std = Dispersion<true>;

/// A NaN is both the largest and the smallest element.
template <bool kLargest>
struct Extreme {
  static constexpr auto schema =
      kLargest ? "amax(Tensor self, int[] dim=[], bool keepdim=False) -> Tensor | out"
               : "amin(Tensor self, int[] dim=[], bool keepdim=False) -> Tensor | out";
  Dims dim;
  bool keepdim;
  Spec shape(Operands in) const;
};
using Amax = Extreme<true>;
using Amin = Extreme<false>;

/// The first index that holds the extreme. Without `dim` it counts in row-major order.
template <bool kLargest>
struct ArgExtreme {
  static constexpr auto schema =
      kLargest ? "argmax(Tensor self, int? dim=None, bool keepdim=False) -> Tensor | out"
               : "argmin(Tensor self, int? dim=None, bool keepdim=False) -> Tensor | out";
  std::optional<int64_t> dim;
  bool keepdim;
  Spec shape(Operands in) const;
};
using Argmax = ArgExtreme<true>;
using Argmin = ArgExtreme<false>;

struct Logsumexp {
  static constexpr auto schema =
      "logsumexp(Tensor self, int[] dim, bool keepdim=False) -> Tensor | out";
  static constexpr Traits traits = kCasts;
  Dims dim;
  bool keepdim;
  Spec shape(Operands in) const;
};

struct Cumsum {
  static constexpr auto schema =
      "cumsum(Tensor self, int dim, dtype? dtype=None) -> Tensor | inplace out";
  static constexpr Traits traits = kCasts;
  int64_t dim;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
};

template <bool kLog>
struct SoftmaxOf {
  static constexpr auto schema =
      kLog ? "log_softmax.int(Tensor self, int dim, dtype? dtype=None) -> Tensor | out"
           : "softmax.int(Tensor self, int dim, dtype? dtype=None) -> Tensor | out";
  int64_t dim;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
};
using Softmax = SoftmaxOf<false>;
using LogSoftmax = SoftmaxOf<true>;

/// `result * (grad - sum(grad * result))`, or with the logarithm `grad - exp(result) * sum(grad)`.
template <bool kLog>
struct SoftmaxBackwardOf {
  static constexpr auto schema =
      kLog ? "log_softmax_backward(Tensor grad, Tensor result, int dim) -> Tensor"
           : "softmax_backward(Tensor grad, Tensor result, int dim) -> Tensor";
  int64_t dim;
  Spec shape(Operands in) const;
};
using SoftmaxBackward = SoftmaxBackwardOf<false>;
using LogSoftmaxBackward = SoftmaxBackwardOf<true>;

/// The first `k` indexes of a stable sort, in which NaN lies above infinity.
struct Argtopk {
  static constexpr auto schema = "argtopk(Tensor self, int k, int dim, bool largest) -> Tensor";
  static constexpr Traits traits = kExpensive;
  int64_t k, dim;
  bool largest;
  Spec shape(Operands in) const;
};

}  // namespace limpid::ops
