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

// ---- Folds -------------------------------------------------------------------------------------

template <class T>
HWY_INLINE auto nan_lanes(VectorOf<T> values) {
  return hn::Not(values == values);  // NOLINT(misc-redundant-expression)
}

template <class T, Fold kFold>
struct Folding {
  using V = VectorOf<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr bool kFloating = std::is_floating_point_v<T>;
  static constexpr T kHighest = kFloating ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = kFloating ? -Limits::infinity() : Limits::lowest();
  static constexpr T kIdentity = kFold == Fold::Sum ? 0 : kFold == Fold::Max ? kLowest : kHighest;

  static HWY_INLINE V merge(V a, V b) {
    if constexpr (kFold == Fold::Sum) return a + b;
    return hn::IfThenElse(hn::Or(kFold == Fold::Max ? b > a : b < a, nan_lanes<T>(b)), b, a);
  }

  static HWY_INLINE T of_row(const T* row, int64_t count) {
    if constexpr (kFold == Fold::Sum && kFloating) {
      return static_cast<T>(sum_terms<T>(count, [&](auto at) { return at.load(row); }));
    } else {
      const V lanes = accumulate<T>(
          0, count, every_lane(kIdentity),
          [&](V& so_far, auto at) { so_far = merge(so_far, at.padded(at.load(row), kIdentity)); },
          [](V a, V b) { return merge(a, b); });
      if constexpr (kFold == Fold::Sum) return sum_of_lanes<T>(lanes);
      if (!hn::AllFalse(kTag<T>, nan_lanes<T>(lanes))) return Limits::quiet_NaN();
      return hn::GetLane(kFold == Fold::Max ? hn::MaxOfLanes(kTag<T>, lanes)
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

  static constexpr typename FoldLoops<T>::Pair kLoops{rows, columns};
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
  const auto sum = every_lane(Folding<T, Fold::Sum>::of_row(grad, count));
  each_vector<T>(count, [&](auto at) {
    at.store(hn::NegMulAdd(simd::exp(at.load(result)), sum, at.load(grad)), out);
  });
}

// ---- Normalisation -----------------------------------------------------------------------------

// Two passes over each piece, the second from the cache. The distances from a first estimate of the
// mean also correct that estimate, so data far from zero keeps its variance.
template <class T>
HWY_FLATTEN void add_moments(Moments& moments, const T* x, int64_t count) {
  constexpr int64_t kPiece = 4096;
  for (; count > 0; x += kPiece, count -= kPiece) {
    const int64_t length = HWY_MIN(count, kPiece);
    const auto n = static_cast<double>(length);
    const auto estimate =
        static_cast<T>(sum_terms<T>(length, [&](auto at) { return at.load(x); }) / n);
    const auto distance = [&](auto at) { return at.load(x) - every_lane(estimate); };
    double excess = 0, squares = 0;
    add_two_sums<T>(excess, squares, length, distance, distance);
    const double correction = excess / n, step = estimate + correction - moments.mean;
    squares -= excess * correction;
    const double share = n / (moments.count + n);
    moments.squares += (squares < 0 ? 0 : squares) + step * (step * (moments.count * share));
    moments.mean += step * share;
    moments.count += n;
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
    const auto trend =
        hn::MulAdd(at.load(x) - every_lane(mean), every_lane(slope), every_lane(shift));
    at.store(hn::MulAdd(weighted(at.load(grad), weight, at), every_lane(scale), trend), out);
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
const FoldLoops<T>& FoldLoops<T>::at() {
  using simd::Folding;
  static constexpr FoldLoops kTable{
      {Folding<T, Fold::Sum>::kLoops, Folding<T, Fold::Max>::kLoops, Folding<T, Fold::Min>::kLoops},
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

template const FoldLoops<float>& FoldLoops<float>::at<Level::LIMPID_LEVEL>();
template const FoldLoops<double>& FoldLoops<double>::at<Level::LIMPID_LEVEL>();
template const FoldLoops<int64_t>& FoldLoops<int64_t>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<float>& SoftmaxLoops<float>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<double>& SoftmaxLoops<double>::at<Level::LIMPID_LEVEL>();
template const NormLoops<float>& NormLoops<float>::at<Level::LIMPID_LEVEL>();
template const NormLoops<double>& NormLoops<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
