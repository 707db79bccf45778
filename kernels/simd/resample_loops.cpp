#include "kernels/nn/resample_loops.h"

#include "kernels/simd/formula_vectors.h"

namespace limpid::kernels {

namespace lanes {
namespace {

// What ops::GridAxis calls beyond the functions of formulas.
using Floats = Vector<hn::ScalableTag<float>>;
HWY_INLINE Floats clamp_max(Floats x, double most) { return minimum(x, most); }
HWY_INLINE Floats clamp(Floats x, double least, double most) {
  return minimum(maximum(x, least), most);
}
HWY_INLINE Floats ones_like(Floats) { return 1; }

}  // namespace
}  // namespace lanes

namespace {

namespace hn = hwy::HWY_NAMESPACE;

// ---- One dimension at a time -------------------------------------------------------------------

// Calls `body(tag, first)` for whole vectors of a slice, and then for its single elements.
template <class T, class Body>
HWY_INLINE void for_each_part(int64_t width, const Body& body) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  int64_t i = 0;
  for (; i + kLanes <= width; i += kLanes) body(hn::ScalableTag<T>(), i);
  if constexpr (kLanes > 4) {
    for (; i + 4 <= width; i += 4) body(hn::CappedTag<T, 4>(), i);
  }
  for (; i < width; ++i) body(hn::CappedTag<T, 1>(), i);
}

// A count of 0 stands for any.
template <class T, int kTaps>
HWY_INLINE void gather_taps(const Filter<T>& filter, int64_t width, const T* slices,
                            T* __restrict results) {
  const int64_t taps = kTaps > 0 ? kTaps : filter.taps;
  const int64_t* __restrict index = filter.index;
  const T* __restrict weight = filter.weight;
  for (int64_t left = filter.results; left > 0;
       --left, index += taps, weight += taps, results += width) {
    for_each_part<T>(width, [&](auto d, int64_t i) {
      auto sum = hn::Zero(d);
#pragma GCC unroll 4
      for (int64_t tap = 0; tap < taps; ++tap) {
        sum =
            hn::MulAdd(hn::Set(d, weight[tap]), hn::LoadU(d, slices + index[tap] * width + i), sum);
      }
      hn::StoreU(sum, d, results + i);
    });
  }
}

template <class T>
HWY_FLATTEN void gather(const Filter<T>& filter, int64_t width, const T* slices, T* results) {
  if (filter.taps == 2) return gather_taps<T, 2>(filter, width, slices, results);
  gather_taps<T, 0>(filter, width, slices, results);
}

template <class T>
HWY_FLATTEN void scatter(const Filter<T>& filter, int64_t width, const T* results, T* slices) {
  const auto [index, weights, count, taps] = filter;
  for (int64_t k = 0; k < count * taps; results += width) {
    for (const int64_t end = k + taps; k < end; ++k) {
      T* slice = slices + index[k] * width;
      for_each_part<T>(width, [&, weight = weights[k]](auto d, int64_t i) {
        hn::StoreU(
            hn::MulAdd(hn::Set(d, weight), hn::LoadU(d, results + i), hn::LoadU(d, slice + i)), d,
            slice + i);
      });
    }
  }
}

// ---- At the points of a grid -------------------------------------------------------------------

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<std::int32_t> kInts;
constexpr int kLanes = hn::MaxLanes(kFloats), kPoints = 128, kMostTaps = 16;

// The elements that a block of points reads. One that lies outside has a negative offset.
struct Taps {
  HWY_ALIGN std::int32_t offsets[kMostTaps][kPoints];
  HWY_ALIGN float weights[kMostTaps][kPoints];
  int count;
  bool are_inside;
};

// Combines each of the `inner` taps with each along one more dimension, whose stride is given.
HWY_FLATTEN void extend(const Taps& inner, ops::GridAxis axis, int64_t stride,
                        const float* coordinates, int64_t points, Taps& all) {
  auto any_outside = hn::Zero(kInts);
  const int count = inner.count;
  int next = 0;
  for (int64_t i = 0; i < points; i += kLanes) {
    next = 0;
    const lanes::Floats given = hn::LoadU(kFloats, coordinates + i);
    axis.for_each_tap(given, [&](lanes::Floats place, lanes::Floats weight) {
      const auto is_inside = (place >= 0) & (place < axis.size);
      const auto own = hn::ConvertTo(kInts, where(is_inside, place, 0).value) *
                       hn::Set(kInts, static_cast<std::int32_t>(stride));
      const auto outside = hn::VecFromMask(kInts, hn::RebindMask(kInts, (~is_inside).value));
      any_outside = any_outside | outside;
      for (int k = 0; k < count; ++k, ++next) {
        const auto before = hn::LoadU(kInts, inner.offsets[k] + i);
        hn::StoreU((before + own) | hn::BroadcastSignBit(before) | outside, kInts,
                   all.offsets[next] + i);
        hn::StoreU(weight.value * hn::LoadU(kFloats, inner.weights[k] + i), kFloats,
                   all.weights[next] + i);
      }
    });
  }
  all.count = next;
  all.are_inside = inner.are_inside && hn::AllTrue(kInts, any_outside == hn::Zero(kInts));
}

// Count channels, which lie `size` apart, share the work on a tap.
template <int Count, bool kAreInside>
HWY_NOINLINE void sum_taps(const Taps& taps, int64_t points, const float* first, int64_t size,
                           float* results, int64_t stride) {
  const hn::CappedTag<float, 1> d;
  static constexpr float kOutside = 0;
  const float* const starts[]{&kOutside, first};  // A branch would often be mispredicted.
  const int count = taps.count;
  for (int64_t point = 0; point < points; ++point) {
    hn::Vec<decltype(d)> sums[Count];
#pragma GCC unroll 4
    for (int c = 0; c < Count; ++c) sums[c] = hn::Zero(d);
    for (int k = 0; k < count; ++k) {
      const int64_t offset = taps.offsets[k][point], inside = kAreInside ? -1 : ~(offset >> 63);
      const float* element = (kAreInside ? first : starts[inside & 1]) + (offset & inside);
      const int64_t step = size & inside;
      const auto weight = hn::LoadU(d, &taps.weights[k][point]);
#pragma GCC unroll 4
      for (int c = 0; c < Count; ++c)
        sums[c] = hn::MulAdd(weight, hn::LoadU(d, element + c * step), sums[c]);
    }
#pragma GCC unroll 4
    for (int c = 0; c < Count; ++c) hn::StoreU(sums[c], d, results + c * stride + point);
  }
}

void sample(const Sampled& image, const float* grid, int64_t count, float* results,
            int64_t stride) {
  Taps origin, by_turns[2];
  for (int point = 0; point < kPoints; ++point) {
    origin.offsets[0][point] = 0;
    origin.weights[0][point] = 1;
  }
  origin.count = 1;
  origin.are_inside = true;
  float coordinates[kPoints] = {};
  for (int64_t done = 0; done < count; done += kPoints) {
    const int64_t points = HWY_MIN(count - done, kPoints), rank = image.rank;
    const Taps* taps = &origin;
    int64_t size = 1;
    for (int64_t d = 0; d < rank; ++d) {
#pragma GCC unroll 4
      for (int64_t point = 0; point < points; ++point)
        coordinates[point] = grid[(done + point) * rank + d];
      const ops::GridAxis& axis = image.axes[rank - 1 - d];
      extend(*taps, axis, size, coordinates, points, by_turns[d % 2]);
      taps = &by_turns[d % 2];
      size *= axis.size;
    }
    static constexpr decltype(&sum_taps<1, true>) kSums[2][4]{
        {sum_taps<1, false>, sum_taps<2, false>, sum_taps<3, false>, sum_taps<4, false>},
        {sum_taps<1, true>, sum_taps<2, true>, sum_taps<3, true>, sum_taps<4, true>}};
    for (int64_t channel = 0; channel < image.channels; channel += 4) {
      kSums[taps->are_inside][HWY_MIN(image.channels - channel, 4) - 1](
          *taps, points, image.elements + channel * size, size, results + channel * stride + done,
          stride);
    }
  }
}

}  // namespace

template <Level>
const ResampleLoops& ResampleLoops::at() {
  static constexpr ResampleLoops kTable{
      {gather<float>, scatter<float>}, {gather<double>, scatter<double>}, kernels::sample};
  return kTable;
}
template const ResampleLoops& ResampleLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
