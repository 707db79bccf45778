// Walks the lines of a batch. A function of a line is written once, on a *walk*, and serves both
// for one line along the lanes of a vector and for one line in each lane:
//
//   each_line<T>(batch, [](auto walk, T* out, const T* x, const T*) {
//     const auto total = walk.sum([&](auto at) { return at.load(x); });
//     walk.each([&](auto at) { at.store(at.load(x) / total, out); });
//   });
//
// A number that belongs to a line, such as `total`, is a vector in both.
#pragma once

#include "kernels/loops/row_loops.h"
#include "kernels/simd/row_walk.h"

#include <limits>

namespace limpid::kernels::simd {
namespace {

template <class T>
struct Along {
  using V = VectorOf<T>;
  int64_t length;

  HWY_INLINE void each(const auto& body) const { each_vector<T>(length, body); }
  HWY_INLINE V sum(const auto& term) const {
    return every_lane(static_cast<T>(sum_terms<T>(length, term)));
  }
  /// May or may not pass on a NaN.
  HWY_INLINE V largest(const T* x) const {
    constexpr T kNothing = -std::numeric_limits<T>::infinity();
    return hn::MaxOfLanes(
        kTag<T>, accumulate<T>(
                     0, length, every_lane(kNothing),
                     [&](V& top, auto at) { top = hn::Max(top, at.padded(at.load(x), kNothing)); },
                     [](V a, V b) { return hn::Max(a, b); }));
  }
  /// Sets a result that has one element for each line.
  HWY_INLINE void put(V number, T* out) const { *out = hn::GetLane(number); }
  /// Zero in a lane that has no line.
  HWY_INLINE V if_line(V number) const { return number; }
  /// From a row that all lines share.
  HWY_INLINE V shared(const T* row, auto at) const { return at.load(row); }
  /// Adds to a sum over the lines.
  HWY_INLINE void add(V values, T* sums, auto at) const { at.store(at.load(sums) + values, sums); }
  /// Asks memory for the same place in the line that most likely comes next.
  HWY_INLINE void prefetch(const T* x, auto at) const { __builtin_prefetch(x + length + at.index); }
};

template <class T>
struct Across {
  using V = VectorOf<T>;
  struct Place : Whole<T> {
    int64_t position;
  };
  int64_t length, pitch, lines;

  HWY_INLINE void each(int64_t begin, int64_t end, const auto& body) const {
    for (int64_t p = begin; p < end; ++p) body(Place{{p * pitch}, p});
  }
  HWY_INLINE void each(const auto& body) const { each(0, length, body); }
  HWY_INLINE V sum(const auto& term) const {
    constexpr int64_t kBlock = 32;
    V total = hn::Zero(kTag<T>);
    for (int64_t begin = 0; begin < length; begin += kBlock) {
      V part = hn::Zero(kTag<T>);
      each(begin, HWY_MIN(begin + kBlock, length), [&](auto at) { part += term(at); });
      total += part;
    }
    return total;
  }
  HWY_INLINE V largest(const T* x) const {
    V top = hn::LoadU(kTag<T>, x);
    each(1, length, [&](auto at) { top = hn::Max(top, at.load(x)); });
    return top;
  }
  HWY_INLINE void put(V number, T* out) const { hn::StoreU(number, kTag<T>, out); }
  HWY_INLINE V if_line(V number) const {
    return hn::IfThenElseZero(hn::FirstN(kTag<T>, lines), number);
  }
  HWY_INLINE V shared(const T* row, Place at) const { return every_lane(row[at.position]); }
  HWY_INLINE void add(V values, T* sums, Place at) const {
    const Whole<T> own{at.position * kLanesOf<T>};
    own.store(own.load(sums) + values, sums);
  }
  HWY_INLINE void prefetch(const T* /*x*/, Place /*at*/) const {}
};

/// Calls `body(walk, out, first, second)` on a batch that is known to go across.
template <class T>
HWY_INLINE void each_line_across(const LineBatch batch, const auto& body) {
  for (int64_t i = 0; i < batch.lines; i += kLanesOf<T>) {
    const auto at = [&](int k) { return reinterpret_cast<T*>(batch.data[k]) + i; };
    body(Across<T>{batch.length, batch.pitch[0] / int64_t{sizeof(T)},
                   HWY_MIN(batch.lines - i, kLanesOf<T>)},
         at(0), at(1), at(2));
  }
}

template <class T>
HWY_INLINE void each_line(const LineBatch batch, const auto& body) {
  if (batch.across) return each_line_across<T>(batch, body);
  for (int64_t i = 0; i < batch.lines; ++i) {
    const auto at = [&](int k) { return reinterpret_cast<T*>(batch.data[k] + i * batch.pitch[k]); };
    body(Along<T>{batch.length}, at(0), at(1), at(2));
  }
}

}  // namespace
}  // namespace limpid::kernels::simd
