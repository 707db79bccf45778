#include "kernels/loops/row_loops.h"

// GCC 12 takes the deliberately undefined vectors inside its own AVX-512 intrinsics for mistakes.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif

#include "kernels/simd/line_walk.h"
#include "kernels/simd/vector_math.h"

#include <limits>

namespace limpid::kernels {
namespace simd {
namespace {

// ---- Reductions --------------------------------------------------------------------------------

template <class T, ReduceOp kOp>
struct Reducer {
  using V = VectorOf<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr int64_t kLanes = kLanesOf<T>, kTogether = ReduceLoops<T>::kTogether;
  // The processor is slow to follow runs by itself, and so is told of the elements this far on.
  static constexpr int64_t kAhead = 2048 / sizeof(T);
  // With integers the order does not matter.
  static constexpr int64_t kPartials = std::is_integral_v<T> ? 1 : kLanes;
  static constexpr bool kAdds = kOp == ReduceOp::Sum || kOp == ReduceOp::SumOfSquares;
  static constexpr T kHighest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kIdentity = kAdds                      ? 0
                                 : kOp == ReduceOp::Product ? 1
                                 : kOp == ReduceOp::Max     ? kLowest
                                                            : kHighest;

  static HWY_INLINE V merge(V a, V b) {
    if constexpr (kOp == ReduceOp::Product) {
      return a * b;
    } else {
      return kAdds ? a + b : extreme<T, kOp == ReduceOp::Max>(a, b);
    }
  }

  static HWY_INLINE V term(const T* row, auto at) {
    const V values = at.load(row);
    if constexpr (kOp == ReduceOp::SumOfSquares) return values * values;
    return kAdds ? values : at.padded(values, kIdentity);
  }

  static HWY_INLINE V partial_results(const T* row, int64_t count) {
    V total = every_lane(kIdentity);
    for (; count >= kTogether * kLanes; count -= kTogether * kLanes, row += kTogether * kLanes) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kTogether * kLanes; i += 64 / sizeof(T))
        __builtin_prefetch(row + i + kAhead);
      V part = term(row, Whole<T>{0});
#pragma GCC unroll 8
      for (int64_t i = 1; i < kTogether; ++i) part = merge(part, term(row, Whole<T>{i * kLanes}));
      total = merge(total, part);
    }
    V part = every_lane(kIdentity);
    each_vector<T>(count, [&](auto at) {
      __builtin_prefetch(row + at.index + kAhead);
      part = merge(part, term(row, at));
    });
    return merge(total, part);
  }

  // Merges the neighbouring lanes of a into the lower half, and those of b into the upper.
  static HWY_INLINE V merge_neighbours(V a, V b) {
    if constexpr (kLanes > 1) return merge(ConcatEven(kTag<T>, b, a), ConcatOdd(kTag<T>, b, a));
    return a;
  }

  template <int64_t kCount>
  static HWY_INLINE V merge_rows(const V* parts) {
    if constexpr (kCount == 1) {
      return *parts;
    } else {
      return merge_neighbours(merge_rows<kCount / 2>(parts),
                              merge_rows<kCount / 2>(parts + kCount / 2));
    }
  }

  // As many rows as there are lanes share their shuffles, so a short one costs few.
  static HWY_FLATTEN void rows(T* out, const T* block, int64_t pitch, int64_t rows, int64_t count) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      const int64_t taken = HWY_MIN(rows - first, kLanes);
      V parts[kLanes];
      const T* row = block + first * pitch;
      if (count < kLanes) {
        for (int64_t r = 0; r < taken; ++r, row += pitch) {
          __builtin_prefetch(row + kAhead);
          parts[r] = merge(every_lane(kIdentity), term(row, Partial<T>{0, count}));
        }
      } else {
        for (int64_t r = 0; r < taken; ++r, row += pitch) parts[r] = partial_results(row, count);
      }
      if (taken == kLanes) {
        hn::StoreU(merge_rows<kLanes>(parts), kTag<T>, out + first);
        continue;
      }
      for (int64_t r = 0; r < taken; ++r) {
        V part = parts[r];
        for (int64_t left = kLanes; left > 1; left /= 2) part = merge_neighbours(part, part);
        out[first + r] = hn::GetLane(part);
      }
    }
  }

  template <bool kAll>
  static HWY_INLINE void add_rows(T* out, const T* block, int64_t pitch, int64_t rows,
                                  int64_t count, bool starts) {
    each_vector<T>(count, [&](auto at) {
      V part = term(block, at);
      if constexpr (kAll) {
#pragma GCC unroll 8
        for (int64_t r = 1; r < kTogether; ++r) part = merge(part, term(block + r * pitch, at));
      } else {
        for (int64_t r = 1; r < rows; ++r) part = merge(part, term(block + r * pitch, at));
      }
      at.store(merge(starts ? every_lane(kIdentity) : at.load(out), part), out);
    });
  }

  // A few rows at a time, each of which is read from end to end as the prefetcher likes it.
  static HWY_FLATTEN void columns(T* out, const T* block, int64_t pitch, int64_t rows,
                                  int64_t count, bool starts) {
    for (; rows >= kTogether; rows -= kTogether, block += kTogether * pitch, starts = false) {
      add_rows<true>(out, block, pitch, kTogether, count, starts);
    }
    if (rows > 0) add_rows<false>(out, block, pitch, rows, count, starts);
  }

  // The first `kCount` partial results, merged.
  template <int64_t kCount>
  static HWY_INLINE V merge_pairs(const T* block, int64_t pitch, int64_t rows, auto at) {
    if constexpr (kCount == 1) {
      V part = term(block, at);
      __builtin_prefetch(block + at.index + kAhead / 4);
      for (int64_t r = kPartials; r < rows; r += kPartials) {
        __builtin_prefetch(block + r * pitch + at.index + kAhead / 4);
        part = merge(part, term(block + r * pitch, at));
      }
      return part;
    } else {
      constexpr int64_t kHalf = kCount / 2;
      const V first = merge_pairs<kHalf>(block, pitch, rows, at);
      if (rows <= kHalf) return first;
      return merge(first, merge_pairs<kHalf>(block + kHalf * pitch, pitch, rows - kHalf, at));
    }
  }

  static HWY_FLATTEN void short_columns(T* out, const T* block, int64_t pitch, int64_t rows,
                                        int64_t count) {
    each_vector<T>(count, [&](auto at) {
      at.store(merge(every_lane(kIdentity), merge_pairs<kPartials>(block, pitch, rows, at)), out);
    });
  }

  static constexpr typename ReduceLoops<T>::Steps steps() {
    if constexpr ((kOp == ReduceOp::SumOfSquares && std::is_integral_v<T>) ||
                  (kOp == ReduceOp::Product && !std::is_same_v<T, double>)) {
      return {};
    } else {
      return {rows, columns, short_columns};
    }
  }
};

template <class T>
void divide(T* row, int64_t count, T divisor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) row[i] /= divisor;
}

template <class T>
void take_roots(T* row, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    each_vector<T>(count, [&](auto at) { at.store(hn::Sqrt(at.load(row)), row); });
  }
}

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

template <class T, bool kLargest>
HWY_FLATTEN void find_extreme(const LineBatch& batch) {
  each_line_across<T>(batch, [](auto walk, T* out, const T* x, const T*) {
    auto best = hn::LoadU(kTag<T>, x), index = hn::Zero(kTag<T>), position = index;
    walk.each(1, walk.length, [&](auto at) {
      const auto values = at.load(x);
      const auto beats = hn::Or(kLargest ? values > best : values < best, nan_lanes<T>(values));
      const auto wins = hn::AndNot(nan_lanes<T>(best), beats);
      best = hn::IfThenElse(wins, values, best);
      index = hn::IfThenElse(wins, position += every_lane(T{1}), index);
    });
    walk.put(index, out);
  });
}

template <class T, bool kProduct>
void scan(const LineBatch& batch) {
  using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
  const auto step = [](Total& total, T value) {
    return static_cast<T>(kProduct ? total *= value : total += value);
  };
  const int64_t lines = batch.lines, length = batch.length;
  const auto row = [&](int k, int64_t i) {
    return reinterpret_cast<T*>(batch.data[k] + i * batch.pitch[k]);
  };
  if (!batch.across) {
    for (int64_t i = 0; i < lines; ++i) {
      T *out = row(0, i), *x = row(1, i);
      Total total = kProduct;
      for (int64_t p = 0; p < length; ++p) out[p] = step(total, x[p]);
    }
    return;
  }
  Total totals[LineBatch::kMostAcross];
  for (int64_t i = 0; i < lines; ++i) totals[i] = kProduct;
  for (int64_t p = 0; p < length; ++p) {
    T* x = row(0, p);
#pragma omp simd
    for (int64_t i = 0; i < lines; ++i) x[i] = step(totals[i], x[i]);
  }
}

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
HWY_FLATTEN void apply(T* out, const T* grad, const T* x, int64_t count, Affine<T> map) {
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
const ReduceLoops<T>& ReduceLoops<T>::at() {
  using simd::Reducer;
  if constexpr (sizeof(T) < 8 && std::is_integral_v<T>) {
    static constexpr ReduceLoops kTable{
        simd::kLanesOf<T>,
        {{}, Reducer<T, ReduceOp::Max>::steps(), Reducer<T, ReduceOp::Min>::steps()}};
    return kTable;
  } else {
    static constexpr ReduceLoops kTable{
        simd::kLanesOf<T>,
        {Reducer<T, ReduceOp::Sum>::steps(), Reducer<T, ReduceOp::Max>::steps(),
         Reducer<T, ReduceOp::Min>::steps(), Reducer<T, ReduceOp::SumOfSquares>::steps(),
         Reducer<T, ReduceOp::Product>::steps()},
        simd::divide<T>,
        simd::take_roots<T>,
        simd::find<T>,
        {simd::find_extreme<T, false>, simd::find_extreme<T, true>},
        {simd::scan<T, false>, simd::scan<T, true>}};
    return kTable;
  }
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
  static constexpr NormLoops kTable{
      simd::kLanesOf<T>,   simd::layer_norm<T>,      simd::layer_norm_backward<T>,
      simd::dispersion<T>, simd::add_moments<T>,     simd::add_gradient_sums<T>,
      simd::apply<T>,      simd::add_column_sums<T>, simd::apply_to_columns<T>};
  return kTable;
}

template const ReduceLoops<float>& ReduceLoops<float>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<double>& ReduceLoops<double>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<int64_t>& ReduceLoops<int64_t>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<std::int32_t>& ReduceLoops<std::int32_t>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<std::uint8_t>& ReduceLoops<std::uint8_t>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<float>& SoftmaxLoops<float>::at<Level::LIMPID_LEVEL>();
template const SoftmaxLoops<double>& SoftmaxLoops<double>::at<Level::LIMPID_LEVEL>();
template const NormLoops<float>& NormLoops<float>::at<Level::LIMPID_LEVEL>();
template const NormLoops<double>& NormLoops<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
