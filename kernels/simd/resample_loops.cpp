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
constexpr int kLanes = hn::MaxLanes(kFloats), kMostTaps = 16;

// The elements that a vector of points reads. One that lies outside has a negative offset.
struct Taps {
  HWY_ALIGN std::int32_t offsets[kMostTaps][kLanes];
  HWY_ALIGN float weights[kMostTaps][kLanes];
  int count = 0;

  HWY_INLINE void add(hn::Vec<decltype(kInts)> offset, hn::Vec<decltype(kFloats)> weight) {
    hn::StoreU(offset, kInts, offsets[count]);
    hn::StoreU(weight, kFloats, weights[count++]);
  }
};

// Combines each of the `inner` taps with each along one more dimension, whose stride is given.
HWY_FLATTEN void extend(const Taps& inner, const ops::GridAxis& axis, int64_t stride,
                        lanes::Floats coordinates, Taps& all) {
  all.count = 0;
  axis.for_each_tap(coordinates, [&](lanes::Floats place, lanes::Floats weight) {
    const auto is_inside = (place >= 0) & (place < axis.size);
    const auto own = hn::ConvertTo(kInts, where(is_inside, place, 0).value) *
                     hn::Set(kInts, static_cast<std::int32_t>(stride));
    const auto outside = hn::VecFromMask(kInts, hn::RebindMask(kInts, (~is_inside).value));
    for (int k = 0; k < inner.count; ++k) {
      const auto before = hn::LoadU(kInts, inner.offsets[k]);
      all.add((before + own) | hn::BroadcastSignBit(before) | outside,
              weight.value * hn::LoadU(kFloats, inner.weights[k]));
    }
  });
}

// Takes as many more channels as it can, Count at a time, so that they share the work on a tap.
template <int Count>
HWY_INLINE void sum_taps(const Taps& taps, int64_t points, const Sampled& image, int64_t size,
                         int64_t& channel, float* results, int64_t stride) {
  const hn::CappedTag<float, 1> d;
  static constexpr float kOutside = 0;
  for (; channel + Count <= image.channels; channel += Count) {
    const float* first = image.elements + channel * size;
    for (int64_t point = 0; point < points; ++point) {
      hn::Vec<decltype(d)> sums[Count];
      for (auto& sum : sums) sum = hn::Zero(d);
      for (int k = 0; k < taps.count; ++k) {
        const int64_t offset = taps.offsets[k][point], step = offset < 0 ? 0 : size;
        const float* element = offset < 0 ? &kOutside : first + offset;
        const auto weight = hn::Set(d, taps.weights[k][point]);
#pragma GCC unroll 4
        for (int c = 0; c < Count; ++c)
          sums[c] = hn::MulAdd(weight, hn::Set(d, element[c * step]), sums[c]);
      }
#pragma GCC unroll 4
      for (int c = 0; c < Count; ++c)
        results[(channel + c) * stride + point] = hn::GetLane(sums[c]);
    }
  }
}

void sample(const Sampled& image, const float* grid, int64_t count, float* results,
            int64_t stride) {
  for (int64_t done = 0; done < count; done += kLanes) {
    const int64_t points = HWY_MIN(count - done, kLanes);
    float coordinates[3][kLanes] = {};
    for (int64_t d = 0; d < image.rank; ++d) {
      for (int64_t point = 0; point < points; ++point)
        coordinates[d][point] = grid[(done + point) * image.rank + d];
    }
    Taps by_turns[2];
    by_turns[0].add(hn::Zero(kInts), hn::Set(kFloats, 1));
    int64_t size = 1;
    for (int64_t d = 0; d < image.rank; ++d) {
      const ops::GridAxis& axis = image.axes[image.rank - 1 - d];
      extend(by_turns[d % 2], axis, size, hn::LoadU(kFloats, coordinates[d]), by_turns[1 - d % 2]);
      size *= axis.size;
    }
    int64_t channel = 0;
    sum_taps<4>(by_turns[image.rank % 2], points, image, size, channel, results + done, stride);
    sum_taps<3>(by_turns[image.rank % 2], points, image, size, channel, results + done, stride);
    sum_taps<1>(by_turns[image.rank % 2], points, image, size, channel, results + done, stride);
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
