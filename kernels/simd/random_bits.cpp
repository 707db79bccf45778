#include "kernels/creation/random_bits.h"
#include "kernels/simd/vector_math.h"

namespace limpid::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using std::int64_t;
using std::uint32_t;
using std::uint64_t;

constexpr int64_t kGroup = RandomBits::kGroup, kCounters = kGroup / 4;

// Each word of a counter sits in the low half of a 64-bit lane, where one instruction gives both
// halves of its product. The high halves hold rubbish, which that instruction does not read.
void generate(uint64_t key, uint64_t draw, int64_t first, int64_t groups, uint32_t* words) {
  const hn::ScalableTag<uint64_t> d;
  using Lanes = hn::Vec<decltype(d)>;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto times = [&](Lanes x, uint32_t factor) {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(d, (hn::GetLane(x) & UINT32_MAX) * factor);
#else
    const hn::Repartition<uint32_t, decltype(d)> halves;
    return hn::MulEven(hn::BitCast(halves, x), hn::Set(halves, factor));
#endif
  };
  for (int64_t group = first; group < first + groups; ++group, words += kGroup) {
    uint64_t wide[kGroup];
    for (int64_t i = 0; i < kCounters; i += kLanes) {
      Lanes x0 = hn::Iota(d, 0) + hn::Set(d, group * uint64_t{kCounters} + i),
            x1 = hn::ShiftRight<32>(x0);
      Lanes x2 = hn::Set(d, draw), x3 = hn::Set(d, draw >> 32);
#pragma GCC unroll 10
      for (uint64_t round = 0; round < 10; ++round) {
        const Lanes left = times(x0, 0xD2511F53), right = times(x2, 0xCD9E8D57);
        x0 = hn::ShiftRight<32>(right) ^ x1 ^ hn::Set(d, key + round * 0x9E3779B9);
        x2 = hn::ShiftRight<32>(left) ^ x3 ^ hn::Set(d, (key >> 32) + round * 0xBB67AE85);
        x1 = right;
        x3 = left;
      }
      hn::StoreU(x0, d, wide + i);
      hn::StoreU(x1, d, wide + kCounters + i);
      hn::StoreU(x2, d, wide + 2 * kCounters + i);
      hn::StoreU(x3, d, wide + 3 * kCounters + i);
    }
#pragma omp simd
    for (int64_t i = 0; i < kGroup; ++i) words[i] = static_cast<uint32_t>(wide[i]);
  }
}

// Box and Muller's transform, with radii from the first half of a group and angles from the second.
void to_normal(const uint32_t* words, int64_t groups, float* numbers) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> integers;
  const auto load = [&](int64_t i) {
    return hn::ConvertTo(d, hn::LoadU(integers, reinterpret_cast<const std::int32_t*>(words) + i));
  };
  for (int64_t start = 0; start < groups * kGroup; start += kGroup) {
    for (int64_t i = start; i < start + kGroup / 2; i += hn::MaxLanes(d)) {
      const auto positive = hn::Abs(load(i) + hn::Set(d, 0.5F)) * hn::Set(d, 0x1p-31F);
      const auto radius = hn::Sqrt(simd::log(positive) * hn::Set(d, -2));
      const auto angle = load(i + kGroup / 2) * hn::Set(d, 3.14159265F * 0x1p-31F);
      hn::StoreU(radius * simd::cos(angle), d, numbers + i);
      hn::StoreU(radius * simd::sin(angle), d, numbers + i + kGroup / 2);
    }
  }
}

}  // namespace

template <Level>
const RandomBits& RandomBits::at() {
  static constexpr RandomBits kTable{kernels::generate, kernels::to_normal};
  return kTable;
}
template const RandomBits& RandomBits::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
