// Walks along a row one vector at a time. A loop's body is written once, on a *place* that loads
// and stores for it, and serves both the whole vectors and the partial one at the end:
//
//   each_vector<T>(count, [&](auto at) { at.store(at.load(x) + at.load(y), out); });
#pragma once

#include <hwy/highway.h>

#include <cstdint>

namespace limpid::kernels::simd {

namespace hn = hwy::HWY_NAMESPACE;

namespace {  // Each level must have copies of its own.

using std::int64_t;

template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
template <class T>
constexpr hn::ScalableTag<T> kTag;
template <class T>
constexpr int64_t kLanesOf = hn::MaxLanes(kTag<T>);

template <class T>
HWY_INLINE VectorOf<T> every_lane(T value) {
  return hn::Set(kTag<T>, value);
}

template <class T>
HWY_INLINE auto nan_lanes(VectorOf<T> values) {
  return hn::Not(values == values);  // NOLINT(misc-redundant-expression)
}

/// The larger or the smaller: `next` if it is NaN, and else `best` if that is, or if they are
/// equal.
template <class T, bool kLarger>
HWY_INLINE VectorOf<T> extreme(VectorOf<T> best, VectorOf<T> next) {
  auto chosen = hn::IfThenElse(kLarger ? next > best : next < best, next, best);
  // There, one instruction chooses just so.
  if constexpr (HWY_TARGET <= HWY_AVX2)
    chosen = kLarger ? hn::Max(next, best) : hn::Min(next, best);
  return hn::IfThenElse(next == next, chosen, next);  // NOLINT(misc-redundant-expression)
}

template <class T>
struct Whole {
  int64_t index;

  HWY_INLINE VectorOf<T> load(const T* row) const { return hn::LoadU(kTag<T>, row + index); }
  HWY_INLINE void store(VectorOf<T> values, T* row) const {
    hn::StoreU(values, kTag<T>, row + index);
  }
  HWY_INLINE VectorOf<T> padded(VectorOf<T> values, T /*filler*/) const { return values; }
};

template <class T>
struct Partial {
  int64_t index, count;

  /// The lanes past the end are zero.
  HWY_INLINE VectorOf<T> load(const T* row) const {
    if constexpr (kHasMasks) return hn::MaskedLoad(inside(), kTag<T>, row + index);
    T lanes[kLanesOf<T>]{};
    for (int64_t i = 0; i < kLanesOf<T> && i < count; ++i) lanes[i] = row[index + i];
    return hn::LoadU(kTag<T>, lanes);
  }
  HWY_INLINE void store(VectorOf<T> values, T* row) const {
    if constexpr (kHasMasks) return hn::BlendedStore(values, inside(), kTag<T>, row + index);
    T lanes[kLanesOf<T>];
    hn::StoreU(values, kTag<T>, lanes);
    for (int64_t i = 0; i < kLanesOf<T> && i < count; ++i) row[index + i] = lanes[i];
  }
  /// Puts `filler` in the lanes past the end.
  HWY_INLINE VectorOf<T> padded(VectorOf<T> values, T filler) const {
    return hn::IfThenElse(inside(), values, every_lane(filler));
  }

 private:
  // Elsewhere Highway's masked operations touch the memory of every lane.
  static constexpr bool kHasMasks = HWY_TARGET <= (sizeof(T) < 4 ? HWY_AVX3 : HWY_AVX2);

  HWY_INLINE auto inside() const { return hn::FirstN(kTag<T>, count); }
};

template <class T, class Body>
HWY_INLINE void each_vector(int64_t begin, int64_t end, const Body& body) {
  for (; begin + kLanesOf<T> <= end; begin += kLanesOf<T>) body(Whole<T>{begin});
  if (kLanesOf < T >> 1 && begin < end) body(Partial<T>{begin, end - begin});
}

template <class T, class Body>
HWY_INLINE void each_vector(int64_t count, const Body& body) {
  each_vector<T>(0, count, body);
}

/// Runs `step(state, at)` over [begin, end) on four states in turn, so that no step waits for the
/// one before, and returns `merge` of them.
template <class T, class State, class Step, class Merge>
HWY_INLINE State accumulate(int64_t begin, int64_t end, State a, const Step& step,
                            const Merge& merge) {
  constexpr int64_t kLanes = kLanesOf<T>;
  if (end - begin >= 4 * kLanes) {
    State b = a, c = a, d = a;
    for (; begin + 4 * kLanes <= end; begin += 4 * kLanes) {
      step(a, Whole<T>{begin});
      step(b, Whole<T>{begin + kLanes});
      step(c, Whole<T>{begin + 2 * kLanes});
      step(d, Whole<T>{begin + 3 * kLanes});
    }
    a = merge(merge(a, b), merge(c, d));
  }
  each_vector<T>(begin, end, [&](auto at) { step(a, at); });
  return a;
}

template <class T>
HWY_INLINE T sum_of_lanes(VectorOf<T> values) {
  return hn::GetLane(hn::SumOfLanes(kTag<T>, values));
}

/// The elements that are added up in T before their sum joins a total in double.
template <class T>
constexpr int64_t kSumBlock = 64 * kLanesOf<T>;

/// The sum of the floating-point vectors `term(at)`.
template <class T, class Term>
HWY_INLINE double sum_terms(int64_t count, const Term& term) {
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kSumBlock<T>) {
    total += sum_of_lanes<T>(accumulate<T>(
        begin, HWY_MIN(begin + kSumBlock<T>, count), hn::Zero(kTag<T>),
        [&](auto& sum, auto at) { sum += at.padded(term(at), 0); },
        [](auto a, auto b) { return a + b; }));
  }
  return total;
}

/// Adds the sum of `term(at)` to `plain`, and that of `term(at) * factor(at)` to `weighted`.
template <class T, class Term, class Factor>
HWY_INLINE void add_two_sums(double& plain, double& weighted, int64_t count, const Term& term,
                             const Factor& factor) {
  struct Sums {
    VectorOf<T> plain, weighted;
  };
  for (int64_t begin = 0; begin < count; begin += kSumBlock<T>) {
    const Sums block = accumulate<T>(
        begin, HWY_MIN(begin + kSumBlock<T>, count), Sums{hn::Zero(kTag<T>), hn::Zero(kTag<T>)},
        [&](Sums& sums, auto at) {
          const auto value = at.padded(term(at), 0);
          sums = {sums.plain + value, hn::MulAdd(value, at.padded(factor(at), 0), sums.weighted)};
        },
        [](Sums a, Sums b) {
          return Sums{a.plain + b.plain, a.weighted + b.weighted};
        });
    plain += sum_of_lanes<T>(block.plain);
    weighted += sum_of_lanes<T>(block.weighted);
  }
}

}  // namespace
}  // namespace limpid::kernels::simd
