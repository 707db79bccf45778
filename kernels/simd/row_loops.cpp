#include "kernels/loops/row_loops.h"

// GCC 12 takes the deliberately undefined vectors inside its own AVX-512 intrinsics for mistakes.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include "kernels/simd/row_walk.h"
#include "kernels/simd/vector_math.h"

#include <limits>

namespace limpid::kernels {
namespace simd {
namespace {

// ---- Reductions --------------------------------------------------------------------------------

template <class T>
HWY_INLINE auto nan_lanes(VectorOf<T> values) {
  return hn::Not(values == values);  // NOLINT(misc-redundant-expression)
}

template <class T, ReduceOp kOp>
struct Reducer {
  using V = VectorOf<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kFloating = std::is_floating_point_v<T>;
  static constexpr T kHighest = kFloating ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = kFloating ? -Limits::infinity() : Limits::lowest();
  static constexpr T kIdentity = kOp == ReduceOp::Sum   ? 0
                                 : kOp == ReduceOp::Max ? kLowest
                                                        : kHighest;

  static HWY_INLINE V merge(V a, V b) {
    if constexpr (kOp == ReduceOp::Sum) return a + b;
    return hn::IfThenElse(hn::Or(kOp == ReduceOp::Max ? b > a : b < a, nan_lanes<T>(b)), b, a);
  }

  static HWY_INLINE T of_row(const T* row, int64_t count) {
    if constexpr (kOp == ReduceOp::Sum && kFloating) {
      return static_cast<T>(sum_terms<T>(count, [&](auto at) { return at.load(row); }));
    } else {
      const V lanes = accumulate<T>(
          0, count, every_lane(kIdentity),
          [&](V& so_far, auto at) { so_far = merge(so_far, at.padded(at.load(row), kIdentity)); },
          [](V a, V b) { return merge(a, b); });
      if constexpr (kOp == ReduceOp::Sum) return sum_of_lanes<T>(lanes);
      if (!hn::AllFalse(kTag<T>, nan_lanes<T>(lanes))) return Limits::quiet_NaN();
      if constexpr (HWY_TARGET == HWY_EMU128) {  // Its own loop starts from a finite number.
        V best = lanes;
        for (int i = 1; i < kLanesOf<T>; ++i)
          best = merge(best, every_lane(hn::ExtractLane(lanes, i)));
        return hn::GetLane(best);
      }
      return hn::GetLane(kOp == ReduceOp::Max ? hn::MaxOfLanes(kTag<T>, lanes)
                                              : hn::MinOfLanes(kTag<T>, lanes));
    }
  }

  static HWY_FLATTEN void rows(T* out, int64_t out_pitch, const T* block, int64_t pitch,
                               int64_t rows, int64_t count) {
    for (int64_t r = 0; r < rows; ++r) out[r * out_pitch] = of_row(block + r * pitch, count);
  }

  // A few rows at a time, each of which is read from end to end as the prefetcher likes it.
  static HWY_FLATTEN void columns(T* out, const T* block, int64_t pitch, int64_t rows,
                                  int64_t count) {
    constexpr int64_t kTogether = 8;
    for (int64_t first = 0; first < rows; first += kTogether) {
      const int64_t taken = rows - first;
      each_vector<T>(count, [&](auto at) {
        V part = at.load(block + first * pitch);
#pragma GCC unroll 8
        for (int64_t r = 1; r < kTogether; ++r) {
          if (r < taken) part = merge(part, at.load(block + (first + r) * pitch));
        }
        at.store(merge(first == 0 ? every_lane(kIdentity) : at.load(out), part), out);
      });
    }
  }

  static constexpr typename ReduceLoops<T>::Pair kLoops{rows, columns};
};

// A lane past the end can match as well, but only after the one that is sought.
template <class T>
HWY_FLATTEN int64_t find(const T* row, int64_t count, T value) {
  const auto search = [&](auto at) {
    const auto values = at.load(row);
    return hn::FindFirstTrue(kTag<T>, hn::Or(values == every_lane(value), nan_lanes<T>(values)));
  };
  int64_t index = 0;
  for (; index + kLanesOf<T> < count; index += kLanesOf<T>) {
    if (const auto lane = search(Whole<T>{index}); lane >= 0) return index + lane;
  }
  return index + search(Partial<T>{index, count - index});
}

// ---- Softmax -----------------------------------------------------------------------------------

// Whatever this makes of a NaN, the sum of exponentials passes it on.
template <class T>
HWY_INLINE T largest(const T* row, int64_t count) {
  constexpr T kNothing = -std::numeric_limits<T>::infinity();
  const auto lanes = accumulate<T>(
      0, count, every_lane(kNothing),
      [&](auto& top, auto at) { top = hn::Max(top, at.padded(at.load(row), kNothing)); },
      [](auto a, auto b) { return hn::Max(a, b); });
  return hn::GetLane(hn::MaxOfLanes(kTag<T>, lanes));
}

// Also stores the terms, unless `out` is null. Memory has time meanwhile to bring the next row.
template <class T>
HWY_NOINLINE HWY_FLATTEN double sum_exponentials(T* out, const T* row, int64_t count, T shift) {
  return sum_terms<T>(count, [=](auto at) {
    __builtin_prefetch(row + count + at.index);
    const auto term = simd::exp(at.padded(at.load(row) - every_lane(shift), 0));
    if (out != nullptr) at.store(term, out);
    return term;
  });
}

template <class T>
HWY_FLATTEN void softmax(T* out, const T* row, int64_t count) {
  const double sum = sum_exponentials(out, row, count, largest(row, count));
  const auto factor = every_lane(static_cast<T>(1 / sum));
  each_vector<T>(count, [&](auto at) { at.store(at.load(out) * factor, out); });
}

// The two are subtracted one after the other, because a large `top` would swallow the logarithm.
template <class T>
HWY_FLATTEN void log_softmax(T* out, const T* row, int64_t count) {
  const T top = largest(row, count);
  const auto log_sum =
      every_lane(static_cast<T>(::log(sum_exponentials<T>(nullptr, row, count, top))));
  each_vector<T>(count, [&](auto at) { at.store(at.load(row) - every_lane(top) - log_sum, out); });
}

template <class T>
HWY_FLATTEN T logsumexp(const T* row, int64_t count) {
  const T top = largest(row, count), shift = __builtin_isinf(top) ? 0 : top;
  return static_cast<T>(shift + ::log(sum_exponentials<T>(nullptr, row, count, shift)));
}

template <class T>
HWY_FLATTEN void softmax_backward(T* out, const T* grad, const T* result, int64_t count) {
  const auto expected = every_lane(static_cast<T>(
      sum_terms<T>(count, [&](auto at) { return at.load(grad) * at.load(result); })));
  each_vector<T>(count,
                 [&](auto at) { at.store(at.load(result) * (at.load(grad) - expected), out); });
}

template <class T>
HWY_FLATTEN void log_softmax_backward(T* out, const T* grad, const T* result, int64_t count) {
  const auto sum = every_lane(Reducer<T, ReduceOp::Sum>::of_row(grad, count));
  each_vector<T>(count, [&](auto at) {
    at.store(hn::NegMulAdd(simd::exp(at.load(result)), sum, at.load(grad)), out);
  });
}

// ---- Normalisation -----------------------------------------------------------------------------

// Two passes, the second from the cache. The distances from a first estimate of the mean also
// correct that estimate, so data far from zero keeps its variance.
template <class T, class Load>
HWY_INLINE Moments moments_of(int64_t count, const Load& load) {
  const auto n = static_cast<double>(count);
  const auto estimate = static_cast<T>(sum_terms<T>(count, load) / n);
  const auto distance = [&](auto at) { return load(at) - every_lane(estimate); };
  double excess = 0, squares = 0;
  add_two_sums<T>(excess, squares, count, distance, distance);
  squares -= excess * (excess / n);
  return {n, estimate + excess / n, squares < 0 && __builtin_isfinite(squares) ? 0 : squares};
}

// Where the squares leave the range of a float, the elements are scaled by a power of two.
template <class T>
HWY_INLINE Moments moments_in_range(const T* x, int64_t count) {
  const Moments plain = moments_of<T>(count, [&](auto at) { return at.load(x); });
  const bool overflowed = !__builtin_isfinite(plain.squares + plain.mean);
  const bool underflowed = plain.squares < 0x1p-80 && __builtin_fabs(plain.mean) < 0x1p-30;
  if (!std::is_same_v<T, float> || !(overflowed || underflowed)) return plain;
  const T scale = overflowed ? 0x1p-72F : 0x1p88F;
  const Moments scaled =
      moments_of<T>(count, [&](auto at) { return at.load(x) * every_lane(scale); });
  return {scaled.count, scaled.mean / scale, scaled.squares / scale / scale};
}

template <class T>
HWY_FLATTEN void add_moments(Moments& moments, const T* x, int64_t count) {
  constexpr int64_t kPiece = 4096;
  for (; count > 0; x += kPiece, count -= kPiece) {
    const Moments piece = moments_in_range(x, HWY_MIN(count, kPiece));
    const double step = piece.mean - moments.mean;
    const double share = piece.count / (moments.count + piece.count);
    moments.squares += piece.squares + step * (step * (moments.count * share));
    moments.mean += step * share;
    moments.count += piece.count;
  }
}

template <class T>
HWY_FLATTEN double sum_of_squares(const T* x, int64_t count) {
  return sum_terms<T>(count, [&](auto at) { return at.load(x) * at.load(x); });
}

template <class T, class Place>
HWY_INLINE VectorOf<T> weighted(VectorOf<T> values, const T* weight, Place at) {
  return weight != nullptr ? values * at.load(weight) : values;
}

template <class T>
HWY_FLATTEN void normalize(T* out, const T* x, const T* weight, const T* bias, int64_t count,
                           T mean, T scale, T shift) {
  each_vector<T>(count, [=](auto at) {
    __builtin_prefetch(x + count + at.index);
    const auto scaled =
        weighted(hn::MulAdd(at.load(x) - every_lane(mean), every_lane(scale), every_lane(shift)),
                 weight, at);
    at.store(bias != nullptr ? scaled + at.load(bias) : scaled, out);
  });
}

template <class T>
HWY_FLATTEN void add_gradient_sums(GradientSums& sums, const T* grad, const T* weight, const T* x,
                                   int64_t count, T mean) {
  add_two_sums<T>(
      sums.plain, sums.by_deviation, count,
      [&](auto at) { return weighted(at.load(grad), weight, at); },
      [&](auto at) { return at.load(x) - every_lane(mean); });
}

template <class T>
HWY_FLATTEN void input_gradient(T* out, const T* grad, const T* weight, const T* x, int64_t count,
                                T mean, T scale, T slope, T shift) {
  each_vector<T>(count, [=](auto at) {
    __builtin_prefetch(x + count + at.index);
    __builtin_prefetch(grad + count + at.index);
    const auto linear =
        hn::MulAdd(at.load(x) - every_lane(mean), every_lane(slope), every_lane(shift));
    at.store(hn::MulAdd(weighted(at.load(grad), weight, at), every_lane(scale), linear), out);
  });
}

template <class T>
HWY_FLATTEN void add_parameter_gradients(T* weight_grad, T* bias_grad, const T* grad, const T* x,
                                         int64_t count, T mean, T scale) {
  each_vector<T>(count, [=](auto at) {
    const auto g = at.load(grad), normal = (at.load(x) - every_lane(mean)) * every_lane(scale);
    at.store(hn::MulAdd(g, normal, at.load(weight_grad)), weight_grad);
    at.store(g + at.load(bias_grad), bias_grad);
  });
}

}  // namespace
}  // namespace simd

template <class T>
template <Level>
const ReduceLoops<T>& ReduceLoops<T>::at() {
  using simd::Reducer;
  static constexpr ReduceLoops kTable{
      {Reducer<T, ReduceOp::Sum>::kLoops, Reducer<T, ReduceOp::Max>::kLoops,
       Reducer<T, ReduceOp::Min>::kLoops},
      simd::find<T>};
  return kTable;
}

template <class T>
template <Level>
const SoftmaxLoops<T>& SoftmaxLoops<T>::at() {
  static constexpr SoftmaxLoops kTable{{simd::softmax<T>, simd::log_softmax<T>},
                                       {simd::softmax_backward<T>, simd::log_softmax_backward<T>},
                                       simd::logsumexp<T>};
  return kTable;
}

template <class T>
template <Level>
const NormLoops<T>& NormLoops<T>::at() {
  static constexpr NormLoops kTable{simd::add_moments<T>,    simd::sum_of_squares<T>,
                                    simd::normalize<T>,      simd::add_gradient_sums<T>,
                                    simd::input_gradient<T>, simd::add_parameter_gradients<T>};
  return kTable;
}

template const ReduceLoops<float>& ReduceLoops<float>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<double>& ReduceLoops<double>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<int64_t>& ReduceLoops<int64_t>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<float>& SoftmaxLoops<float>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<double>& SoftmaxLoops<double>::at<Level::LIMPID_LEVEL>();
template const NormLoops<float>& NormLoops<float>::at<Level::LIMPID_LEVEL>();
template const NormLoops<double>& NormLoops<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
