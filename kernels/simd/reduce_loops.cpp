// The inner loops of reductions and scans.
#include "kernels/loops/row_loops.h"

#include "kernels/simd/float_vectors.h"
#include "kernels/simd/line_walk.h"

#include <limits>

namespace limpid::kernels {
namespace simd {
namespace {

template <class T, class From>
HWY_INLINE VectorOf<T> load_as(const From* row, Whole<T> at) {
  if constexpr (std::is_same_v<From, T>) {
    return at.load(row);
  } else if constexpr (std::is_same_v<T, float>) {
    return vectors::load(row + at.index);
  } else {
    return hn::PromoteTo(kTag<T>,
                         hn::LoadU(hn::Rebind<From, hn::ScalableTag<T>>(), row + at.index));
  }
}

template <class T, class From>
HWY_INLINE VectorOf<T> load_as(const From* row, Partial<T> at) {
  if constexpr (std::is_same_v<From, T>) {
    return at.load(row);
  } else {
    From lanes[kLanesOf<T>]{};
    std::memcpy(lanes, row + at.index, HWY_MIN(at.count, kLanesOf<T>) * sizeof(From));
    return load_as(lanes, Whole<T>{0});
  }
}

// Reduces elements of From, which are widened to T as they are loaded.
template <class T, ReduceOp kOp, class From = T>
struct Reducer {
  using V = VectorOf<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr int64_t kLanes = kLanesOf<T>, kTogether = ReduceLoops<T>::kTogether;
  // How far ahead `short_columns` prefetches, since the processor follows only a few runs itself.
  static constexpr int64_t kAhead = 512 / sizeof(From);
  // With integers the order does not matter.
  static constexpr int64_t kPartials = std::is_integral_v<T> ? 1 : kLanes;
  static constexpr bool kAdds =
      kOp == ReduceOp::Sum || kOp == ReduceOp::NanSum || kOp == ReduceOp::SumOfSquares;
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

  static HWY_INLINE V term(const From* row, auto at) {
    const V values = load_as(row, at);
    if constexpr (kOp == ReduceOp::NanSum) return hn::IfThenZeroElse(nan_lanes<T>(values), values);
    if constexpr (kOp == ReduceOp::SumOfSquares) return values * values;
    return kAdds ? values : at.padded(values, kIdentity);
  }

  static HWY_INLINE V partial_results(const From* row, int64_t count) {
    V total = every_lane(kIdentity);
    for (; count >= kTogether * kLanes; count -= kTogether * kLanes, row += kTogether * kLanes) {
      V part = term(row, Whole<T>{0});
#pragma GCC unroll 8
      for (int64_t i = 1; i < kTogether; ++i) part = merge(part, term(row, Whole<T>{i * kLanes}));
      total = merge(total, part);
    }
    V part = every_lane(kIdentity);
    each_vector<T>(count, [&](auto at) { part = merge(part, term(row, at)); });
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
  static HWY_FLATTEN void rows(T* out, const void* block, int64_t pitch, int64_t rows,
                               int64_t count) {
    for (int64_t first = 0; first < rows; first += kLanes) {
      const int64_t taken = HWY_MIN(rows - first, kLanes);
      V parts[kLanes];
      const From* row = static_cast<const From*>(block) + first * pitch;
      if (count < kLanes) {
        for (int64_t r = 0; r < taken; ++r, row += pitch) {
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
  static HWY_INLINE void add_rows(T* out, const From* block, int64_t pitch, int64_t rows,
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
  static HWY_FLATTEN void columns(T* out, const void* first, int64_t pitch, int64_t rows,
                                  int64_t count, bool starts) {
    const auto* block = static_cast<const From*>(first);
    for (; rows >= kTogether; rows -= kTogether, block += kTogether * pitch, starts = false) {
      add_rows<true>(out, block, pitch, kTogether, count, starts);
    }
    if (rows > 0) add_rows<false>(out, block, pitch, rows, count, starts);
  }

  // The first `kCount` of `kAll` partial results, merged.
  template <int64_t kCount, int64_t kAll>
  static HWY_INLINE V merge_pairs(const From* block, int64_t pitch, int64_t rows, auto at) {
    if constexpr (kCount == 1) {
      V part = term(block, at);
      __builtin_prefetch(block + at.index + kAhead);
      for (int64_t r = kAll; r < rows; r += kAll) {
        __builtin_prefetch(block + r * pitch + at.index + kAhead);
        part = merge(part, term(block + r * pitch, at));
      }
      return part;
    } else {
      constexpr int64_t kHalf = kCount / 2;
      const V first = merge_pairs<kHalf, kAll>(block, pitch, rows, at);
      if (rows <= kHalf) return first;
      return merge(first, merge_pairs<kHalf, kAll>(block + kHalf * pitch, pitch, rows - kHalf, at));
    }
  }

  template <int64_t kCount, int64_t kAll>
  static HWY_FLATTEN void short_columns(T* out, const void* first, int64_t pitch, int64_t rows,
                                        int64_t count) {
    const auto* block = static_cast<const From*>(first);
    each_vector<T>(count, [&](auto at) {
      at.store(merge(every_lane(kIdentity), merge_pairs<kCount, kAll>(block, pitch, rows, at)),
               out);
    });
  }

  static constexpr
      typename ReduceLoops<T>::Steps kSteps{rows, columns, short_columns<kPartials, kPartials>,
                                            short_columns<HWY_MAX(kLanes / 4, 1), kLanes>};
};

template <class T>
const typename ReduceLoops<T>::Steps* steps(ReduceOp op, DType dtype) {
  using enum ReduceOp;
  if constexpr (std::is_same_v<T, float>) {
    if (op == Sum && dtype == kFloat16) return &Reducer<T, Sum, Half>::kSteps;
    if (op == Sum && dtype == kBFloat16) return &Reducer<T, Sum, BFloat16>::kSteps;
  } else if constexpr (std::is_same_v<T, double>) {
    if (op == Product && dtype == kFloat32) return &Reducer<T, Product, float>::kSteps;
    if (op == Product && dtype == kFloat64) return &Reducer<T, Product>::kSteps;
  }
  if (dtype != dtype_of<T>) return nullptr;
  if constexpr (std::is_floating_point_v<T> || sizeof(T) == 8) {
    if (op == Sum) return &Reducer<T, Sum>::kSteps;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (op == NanSum) return &Reducer<T, NanSum>::kSteps;
    if (op == SumOfSquares) return &Reducer<T, SumOfSquares>::kSteps;
  }
  return op == Max ? &Reducer<T, Max>::kSteps : op == Min ? &Reducer<T, Min>::kSteps : nullptr;
}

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

}  // namespace
}  // namespace simd

template <class T>
template <Level>
const ReduceLoops<T>& ReduceLoops<T>::at() {
  if constexpr (sizeof(T) < 8 && std::is_integral_v<T>) {
    static constexpr ReduceLoops kTable{simd::kLanesOf<T>, simd::steps<T>};
    return kTable;
  } else {
    static constexpr ReduceLoops kTable{simd::kLanesOf<T>,
                                        simd::steps<T>,
                                        simd::divide<T>,
                                        simd::take_roots<T>,
                                        simd::find<T>,
                                        {simd::find_extreme<T, false>, simd::find_extreme<T, true>},
                                        {simd::scan<T, false>, simd::scan<T, true>}};
    return kTable;
  }
}

template const ReduceLoops<float>& ReduceLoops<float>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<double>& ReduceLoops<double>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<int64_t>& ReduceLoops<int64_t>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<std::int32_t>& ReduceLoops<std::int32_t>::at<Level::LIMPID_LEVEL>();
template const ReduceLoops<std::uint8_t>& ReduceLoops<std::uint8_t>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
