// The inner loops of softmax and normalisation.
#include "kernels/loops/row_loops.h"

#include "kernels/simd/line_walk.h"
#include "kernels/simd/vector_math.h"

namespace limpid::kernels {
namespace simd {
namespace {

// ---- Softmax -----------------------------------------------------------------------------------

// Passes on a NaN that `largest` has missed. Also stores the terms, unless `out` is null.
template <class T>
HWY_NOINLINE HWY_FLATTEN VectorOf<T> sum_exponentials(auto walk, T* out, const T* x,
                                                      VectorOf<T> shift) {
  return walk.sum([&](auto at) {
    walk.prefetch(x, at);
    const auto term = simd::exp(at.padded(at.load(x) - shift, 0));
    if (out != nullptr) at.store(term, out);
    return term;
  });
}

template <class T>
HWY_FLATTEN void softmax(const LineBatch& batch) {
  each_line<T>(batch, [](auto walk, T* out, const T* x, const T*) {
    const auto factor = every_lane(T{1}) / sum_exponentials(walk, out, x, walk.largest(x));
    walk.each([&](auto at) { at.store(at.load(out) * factor, out); });
  });
}

// The two are subtracted one after the other, because a large `top` would swallow the logarithm.
template <class T>
HWY_FLATTEN void log_softmax(const LineBatch& batch) {
  each_line<T>(batch, [](auto walk, T* out, const T* x, const T*) {
    const auto top = walk.largest(x),
               log_sum = simd::log(sum_exponentials<T>(walk, nullptr, x, top));
    walk.each([&](auto at) { at.store(at.load(x) - top - log_sum, out); });
  });
}

template <class T>
HWY_FLATTEN void logsumexp(const LineBatch& batch) {
  each_line<T>(batch, [](auto walk, T* out, const T* x, const T*) {
    const auto top = walk.largest(x), shift = hn::IfThenZeroElse(hn::IsInf(top), top);
    walk.put(shift + simd::log(sum_exponentials<T>(walk, nullptr, x, shift)), out);
  });
}

template <class T>
HWY_FLATTEN void softmax_backward(const LineBatch& batch) {
  each_line<T>(batch, [](auto walk, T* out, const T* grad, const T* result) {
    const auto expected = walk.sum([&](auto at) { return at.load(grad) * at.load(result); });
    walk.each([&](auto at) { at.store(at.load(result) * (at.load(grad) - expected), out); });
  });
}

template <class T>
HWY_FLATTEN void log_softmax_backward(const LineBatch& batch) {
  each_line<T>(batch, [](auto walk, T* out, const T* grad, const T* result) {
    const auto sum = walk.sum([&](auto at) { return at.load(grad); });
    walk.each([&](auto at) {
      at.store(hn::NegMulAdd(simd::exp(at.load(result)), sum, at.load(grad)), out);
    });
  });
}

// ---- Normalisation -----------------------------------------------------------------------------

// Two passes, the second from the cache. The distances from a first estimate of the mean also
// correct that estimate, so data far from zero keeps its variance.
template <class T, class Load>
HWY_INLINE Moments moments_of(int64_t count, const Load& load) {
  const auto n = static_cast<double>(count);
  const auto estimate = static_cast<T>(sum_terms<T>(count, load) * (1 / n));
  const auto distance = [&](auto at) { return load(at) - every_lane(estimate); };
  double excess = 0, squares = 0;
  add_two_sums<T>(excess, squares, count, distance, distance);
  squares -= excess * (excess / n);
  return {n, estimate + excess / n, squares < 0 && __builtin_isfinite(squares) ? 0 : squares};
}

// Where the squares leave the range of a float, the elements are scaled by a power of two.
template <class T>
HWY_NOINLINE HWY_FLATTEN Moments scaled_moments(const T* x, int64_t count, T scale) {
  const Moments scaled =
      moments_of<T>(count, [&](auto at) { return at.load(x) * every_lane(scale); });
  return {scaled.count, scaled.mean / scale, scaled.squares / scale / scale};
}

template <class T>
HWY_INLINE Moments moments_in_range(const T* x, int64_t count) {
  const Moments plain = moments_of<T>(count, [&](auto at) { return at.load(x); });
  const bool overflowed = !__builtin_isfinite(plain.squares + plain.mean);
  const bool underflowed = plain.squares < 0x1p-80 && __builtin_fabs(plain.mean) < 0x1p-30;
  if (!std::is_same_v<T, float> || !(overflowed || underflowed)) return plain;
  return scaled_moments<T>(x, count, overflowed ? 0x1p-72F : 0x1p88F);
}

constexpr int64_t kMomentsPiece = 4096;

template <class T>
HWY_NOINLINE HWY_FLATTEN void add_moments(Moments& moments, const T* x, int64_t count) {
  for (; count > 0; x += kMomentsPiece, count -= kMomentsPiece) {
    const Moments piece = moments_in_range(x, HWY_MIN(count, kMomentsPiece));
    const double step = piece.mean - moments.mean;
    const double share = piece.count / (moments.count + piece.count);
    moments.squares += piece.squares + step * (step * (moments.count * share));
    moments.mean += step * share;
    moments.count += piece.count;
  }
}

using Wide = VectorOf<double>;

template <class T>
struct Statistics {
  VectorOf<T> mean, spread;
};

// The spread is `finish` of the squared distances from the mean. In double, a float's distances
// from the first element keep enough digits for one pass to do.
template <class T>
HWY_INLINE Statistics<T> moments_across(const Across<T>& walk, const T* x, const auto& finish) {
  constexpr int64_t kParts = kLanesOf<T> / kLanesOf<double>;
  constexpr bool kIsWide = std::is_same_v<T, double>;
  constexpr hn::Rebind<T, hn::ScalableTag<double>> kPart;
  const Wide share = every_lane(1 / static_cast<double>(walk.length));
  hn::Vec<decltype(kPart)> means[kParts], results[kParts];
#pragma GCC unroll 2
  for (int64_t part = 0; part < kParts; ++part, x += kLanesOf<double>) {
    const auto load = [&](int64_t index) {
      if constexpr (kIsWide) {
        return hn::LoadU(kPart, x + index);
      } else {
        return hn::PromoteTo(kTag<double>, hn::LoadU(kPart, x + index));
      }
    };
    Wide center = load(0), squares;
    for (int pass = 0; pass < (kIsWide ? 2 : 1); ++pass) {
      Wide excess = squares = hn::Zero(kTag<double>);
      walk.each([&](auto at) {
        const Wide distance = load(at.index) - center;
        excess += distance;
        squares = hn::MulAdd(distance, distance, squares);
      });
      center += excess * share;
      squares = at_least(squares - excess * (excess * share), 0);
    }
    if constexpr (kIsWide) {
      means[part] = center;
      results[part] = finish(squares);
    } else {
      means[part] = hn::DemoteTo(kPart, center);
      results[part] = hn::DemoteTo(kPart, finish(squares));
    }
  }
  if constexpr (kParts == 1) {
    return {means[0], results[0]};
  } else {
    return {Combine(kTag<T>, means[1], means[0]), Combine(kTag<T>, results[1], results[0])};
  }
}

template <class T>
HWY_FLATTEN void dispersion(const LineBatch& batch, double divisor, bool root) {
  each_line_across<T>(batch, [&](auto walk, T* out, const T* x, const T*) {
    walk.put(moments_across(walk, x,
                            [&](Wide squares) {
                              const Wide variance = squares / every_lane(divisor);
                              return root ? hn::Sqrt(variance) : variance;
                            })
                 .spread,
             out);
  });
}

// The spread is the reciprocal of the standard deviation.
template <class T>
HWY_INLINE Statistics<T> centered_statistics(const Across<T>& walk, const T* x, double eps) {
  return moments_across(walk, x, [&](Wide squares) {
    const Wide share = every_lane(1 / static_cast<double>(walk.length));
    return every_lane(1.0) / hn::Sqrt(hn::MulAdd(squares, share, every_lane(eps)));
  });
}

template <class T>
HWY_INLINE Statistics<T> centered_statistics(const Along<T>& walk, const T* x, double eps) {
  Moments moments;
  if (walk.length <= kMomentsPiece) {
    moments = moments_in_range(x, walk.length);
  } else {
    add_moments(moments, x, walk.length);
  }
  const double share = 1 / static_cast<double>(walk.length);
  return {every_lane(static_cast<T>(moments.mean)),
          every_lane(static_cast<T>(1 / __builtin_sqrt(moments.squares * share + eps)))};
}

template <class T>
HWY_INLINE Statistics<T> statistics(auto walk, const T* x, const LayerNormTerms<T>& terms) {
  if (terms.center) return centered_statistics(walk, x, terms.eps);
  const auto squares = walk.sum([&](auto at) { return at.load(x) * at.load(x); });
  const auto variance = squares / every_lane(static_cast<T>(walk.length));
  return {hn::Zero(kTag<T>),
          every_lane(T{1}) / hn::Sqrt(variance + every_lane(static_cast<T>(terms.eps)))};
}

template <class T>
HWY_FLATTEN void layer_norm(const LineBatch& batch, const LayerNormTerms<T>& terms) {
  each_line<T>(batch, [terms](auto walk, T* out, const T* x, const T*) {
    const Statistics<T> line = statistics(walk, x, terms);
    walk.each([&](auto at) {
      walk.prefetch(x, at);
      auto values = (at.load(x) - line.mean) * line.spread;
      if (terms.weight != nullptr) values *= walk.shared(terms.weight, at);
      at.store(terms.bias != nullptr ? values + walk.shared(terms.bias, at) : values, out);
    });
  });
}

// With h as the weighted gradient, the input's is `rstd * (h - mean(h) - normal * mean(h *
// normal))`.
template <class T>
HWY_FLATTEN void layer_norm_backward(const LineBatch& batch, const LayerNormTerms<T>& terms,
                                     T* weight_grad, T* bias_grad) {
  each_line<T>(batch, [=](auto walk, T* out, const T* x, const T* grad) {
    const Statistics<T> line = statistics(walk, x, terms);
    const auto rstd = walk.if_line(line.spread), count = every_lane(static_cast<T>(walk.length));
    const auto normal = [&](auto at) { return (at.load(x) - line.mean) * rstd; };
    const auto h = [&](auto at) {
      return terms.weight != nullptr ? at.load(grad) * walk.shared(terms.weight, at)
                                     : at.load(grad);
    };
    const auto shift = terms.center ? walk.sum(h) / count : hn::Zero(kTag<T>);
    const auto slope = walk.sum([&](auto at) { return h(at) * normal(at); }) / count;
    walk.each([&](auto at) {
      walk.prefetch(x, at);
      walk.prefetch(grad, at);
      const auto g = at.load(grad), n = normal(at);
      at.store(hn::NegMulAdd(n, slope, h(at) - shift) * rstd, out);
      walk.add(g * n, weight_grad, at);
      walk.add(g, bias_grad, at);
    });
  });
}

template <class T>
HWY_FLATTEN void add_gradient_sums(GradientSums& sums, const T* grad, const T* x, int64_t count,
                                   T mean) {
  add_two_sums<T>(
      sums.plain, sums.by_deviation, count, [&](auto at) { return at.load(grad); },
      [&](auto at) { return at.load(x) - every_lane(mean); });
}

// `read(number, at)` makes a vector of one of the map's numbers.
template <class T>
HWY_INLINE void apply_with(T* out, const T* grad, const T* x, int64_t count, auto map,
                           const auto& read) {
  each_vector<T>(count, [=](auto at) {
    const auto linear =
        hn::MulAdd(at.load(x) - read(map.mean, at), read(map.slope, at), read(map.shift, at));
    at.store(grad != nullptr ? hn::MulAdd(at.load(grad), read(map.scale, at), linear) : linear,
             out);
  });
}

template <class T>
HWY_FLATTEN void apply(T* out, const T* grad, const T* x, int64_t count, const Affine<T>& map) {
  apply_with(out, grad, x, count, map, [](T number, auto) { return every_lane(number); });
}

template <class T>
HWY_FLATTEN void apply_to_columns(T* out, const T* grad, const T* x, int64_t count,
                                  Affine<const T*> map) {
  apply_with(out, grad, x, count, map, [](const T* row, auto at) { return at.load(row); });
}

template <int kRows, bool kHasGrad, class T>
void add_rows(double* plain, double* by_deviation, const T* grad, const T* x, int64_t start,
              int64_t count, const T* means) {
#pragma omp simd
  for (int64_t c = 0; c < count; ++c) {
    double terms = 0, products = 0;
#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
      const double deviation = double{x[start + r * count + c]} - means[c];
      const double term = kHasGrad ? grad[start + r * count + c] : deviation;
      terms += term;
      products += term * deviation;
    }
    plain[c] += terms;
    by_deviation[c] += products;
  }
}

template <class T>
void add_column_sums(double* plain, double* by_deviation, const T* grad, const T* x, int64_t rows,
                     int64_t count, const T* means) {
  for (int64_t r = 0; r < rows; r += rows - r >= 4 ? 4 : 1) {
    const auto add = rows - r >= 4
                         ? (grad != nullptr ? add_rows<4, true, T> : add_rows<4, false, T>)
                         : (grad != nullptr ? add_rows<1, true, T> : add_rows<1, false, T>);
    add(plain, by_deviation, grad, x, r * count, count, means);
  }
}

}  // namespace
}  // namespace simd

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
  static constexpr NormLoops kTable{
      simd::kLanesOf<T>,   simd::layer_norm<T>,      simd::layer_norm_backward<T>,
      simd::dispersion<T>, simd::add_moments<T>,     simd::add_gradient_sums<T>,
      simd::apply<T>,      simd::add_column_sums<T>, simd::apply_to_columns<T>};
  return kTable;
}

template const SoftmaxLoops<float>& SoftmaxLoops<float>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<double>& SoftmaxLoops<double>::at<Level::LIMPID_LEVEL>();
template const NormLoops<float>& NormLoops<float>::at<Level::LIMPID_LEVEL>();
template const NormLoops<double>& NormLoops<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
