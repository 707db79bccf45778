// Moving floats between memory and vectors of this level's width, which may be a single lane.
// Everything here is inlined, so that no level shares code with another.
#pragma once

#include <limpid/core/dtype.h>

#include <hwy/highway.h>

#include <cstring>

namespace limpid::kernels::vectors {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

/// Loads floats or 16-bit floats from any address.
template <class Tag, class T>
static HWY_INLINE hn::Vec<Tag> load(Tag tag, const T* source) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(tag, source);
  } else if constexpr (std::is_same_v<T, BFloat16> || HWY_TARGET <= HWY_AVX2) {
    using Lane = std::conditional_t<std::is_same_v<T, Half>, hwy::float16_t, hwy::bfloat16_t>;
    Lane narrow[hn::MaxLanes(Tag())];
    std::memcpy(narrow, source, sizeof(narrow));
    return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<Lane, Tag>(), narrow));
  } else {  // Without an instruction for it, Highway's conversion loses infinity and NaN.
    float wide[hn::MaxLanes(Tag())];
    for (float& lane : wide) lane = *source++;
    return hn::LoadU(tag, wide);
  }
}

template <class T>
static HWY_INLINE Vector load(const T* source) {
  return load(kFloats, source);
}
static HWY_INLINE void store(Vector values, float* target) { hn::StoreU(values, kFloats, target); }
/// Rounds as the 16-bit float's own constructor does. Only from AVX2 on; `Tag` keeps the
/// other levels from compiling the body.
template <class T, class Tag = Floats>
static HWY_INLINE void store_rounded(Vector values, T* target) {
  using Lane = std::conditional_t<std::is_same_v<T, Half>, hwy::float16_t, hwy::bfloat16_t>;
  if constexpr (std::is_same_v<T, BFloat16>) {  // Highway's conversion cuts off the lower half.
    const hn::RebindToUnsigned<Tag> words;
    const auto bits = hn::BitCast(words, values);
    const auto up = bits + hn::Set(words, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(words, 1));
    values = hn::IfThenElse(hn::IsNaN(values), hn::Set(Tag(), __builtin_nanf("")),
                            hn::BitCast(Tag(), up));
  }
  const hn::Rebind<Lane, Tag> narrow;
  Lane lanes[kLanes];
  hn::StoreU(DemoteTo(narrow, values), narrow, lanes);
  std::memcpy(static_cast<void*>(target), lanes, sizeof lanes);
}
static HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
static HWY_INLINE float sum_of(Vector values) {
  return hn::GetLane(hn::SumOfLanes(kFloats, values));
}

/// Reads and writes exactly `count` elements.
template <class T>
static HWY_INLINE void copy(const T* source, int64_t count, float* target) {
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) target[i] = source[i];
    return;
  }
  for (int64_t i = 0; i < count - kLanes; i += kLanes) store(load(source + i), target + i);
  store(load(source + count - kLanes), target + count - kLanes);
}

/// Lanes 4i to 4i + 3 come from `source + i * stride`.
template <class Tag, class T>
static HWY_INLINE hn::Vec<Tag> load_quads(Tag tag, const T* source, int64_t stride) {
  constexpr int64_t kQuads = hn::MaxLanes(Tag()) / 4;
  if constexpr (kQuads == 1) {
    return load(tag, source);
  } else {
    const hn::Half<Tag> half;
    return Combine(tag, load_quads(half, source + kQuads / 2 * stride, stride),
                   load_quads(half, source, stride));
  }
}

/// Transposes on the way in: lane i of `columns[j]` is `source[i * stride + j]`, for j below 4.
template <class T, class Tag = Floats>
static HWY_INLINE void load_columns(const T* source, int64_t stride, Vector* columns) {
  const Tag tag;
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    for (int j = 0; j < 4; ++j) columns[j] = load(source + j);
  } else {
    const auto r0 = load_quads(tag, source, 4 * stride);
    const auto r1 = load_quads(tag, source + stride, 4 * stride);
    const auto r2 = load_quads(tag, source + 2 * stride, 4 * stride);
    const auto r3 = load_quads(tag, source + 3 * stride, 4 * stride);
    const auto low02 = InterleaveLower(tag, r0, r2), high02 = InterleaveUpper(tag, r0, r2);
    const auto low13 = InterleaveLower(tag, r1, r3), high13 = InterleaveUpper(tag, r1, r3);
    columns[0] = InterleaveLower(tag, low02, low13);
    columns[1] = InterleaveUpper(tag, low02, low13);
    columns[2] = InterleaveLower(tag, high02, high13);
    columns[3] = InterleaveUpper(tag, high02, high13);
  }
}

}  // namespace limpid::kernels::vectors
