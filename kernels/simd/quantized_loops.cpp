// A lane holds one row of the weight, so no sum runs across lanes. Highway 1.0 has no products of
// bytes, so most of these loops are on the compiler's own vectors, which every processor has.
#include "kernels/matmul/quantized_loops.h"

#include <hwy/highway.h>

#include <cstring>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define LIMPID_INLINE [[gnu::always_inline]] inline

namespace limpid::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using namespace quantized;
using std::int64_t;

// kTall rows of the input share each load of the weight.
#if defined(__AVX512BW__)
constexpr int kLanes = 16, kTall = 8;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kTall = 4;
#else
constexpr int kLanes = 4, kTall = 2;
#endif
constexpr int kVectors = kPanel / kLanes;

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
using Ints [[gnu::vector_size(4 * kLanes)]] = std::int32_t;
using Words [[gnu::vector_size(4 * kLanes)]] = std::uint32_t;
using Shorts [[gnu::vector_size(4 * kLanes)]] = std::int16_t;
using BFloats [[gnu::vector_size(2 * kLanes)]] = std::uint16_t;

template <class Vector>
LIMPID_INLINE Vector load(const void* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}
template <class Vector>
LIMPID_INLINE void store(Vector vector, void* target) {
  std::memcpy(target, &vector, sizeof vector);
}
template <class To, class From>
LIMPID_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

// ---- Rounding ----------------------------------------------------------------------------------

constexpr std::int32_t kMagnitude = 0x7FFFFFFF, kInfinity = 0x7F800000, kNan = 0x7FC00000;
// A small number plus this has been rounded to an integer, which is in the sum's lowest bits.
constexpr float kRounder = 0x1.8p23F;

LIMPID_INLINE Floats nearest_code(Floats steps, float zero) {
  const Floats raised = steps > -zero ? steps : -zero;
  return (raised < zero - 1 ? raised : zero - 1) + kRounder - kRounder;
}

LIMPID_INLINE Floats to_bfloat16(Floats x) {
  return as<Floats>((as<Words>(x) + 0x8000) & 0xFFFF0000);
}

// A scale puts the element of greatest magnitude near the lowest code, which has no opposite. Of
// several such scales this keeps the one that loses least, where large elements count for more.
Floats best_scale(const float* columns, Floats extreme, int64_t bits) {
  const auto zero = static_cast<float>(zero_code(bits));
  const float farthest = bits == 4 ? 9 : 128, spacing = bits == 4 ? 0.125F : 0.5F;
  Floats shares[kBlock], best{}, least = Floats{} + 1e30F;
  for (int64_t c = 0; c < kBlock; ++c) shares[c] = load<Floats>(columns + c * kPanel) / extreme;
  for (int i = 0; i <= 16; ++i) {
    const Floats scale = to_bfloat16(extreme / (static_cast<float>(i) * spacing - farthest));
    const Floats step = scale / extreme, inverse = extreme / scale;
    Floats loss{};
    for (const Floats share : shares) {
      const Floats error = nearest_code(share * inverse, zero) * step - share;
      loss += error * error * as<Floats>(as<Ints>(share) & kMagnitude);
    }
    best = loss < least ? scale : best;
    least = loss < least ? loss : least;
  }
  return best;
}

void quantize_tile(const float* columns, int64_t bits, std::uint8_t* codes, std::uint16_t* scales) {
  const auto zero = static_cast<float>(zero_code(bits));
  for (int64_t row = 0; row < kPanel; row += kLanes) {
    // As integers, magnitudes keep their order, and a NaN is the greatest.
    Ints extreme{};
    for (int64_t c = 0; c < kBlock; ++c) {
      const Ints x = load<Ints>(columns + c * kPanel + row);
      extreme = (x & kMagnitude) > (extreme & kMagnitude) ? x : extreme;
    }
    const Floats scale = (extreme & kMagnitude) < kInfinity
                             ? best_scale(columns + row, as<Floats>(extreme), bits)
                             : as<Floats>(Ints{} + kNan);
    store(__builtin_convertvector(as<Words>(scale) >> 16, BFloats), scales + row);
    Words lines[8]{};
    for (int64_t c = 0; c < kBlock; ++c) {
      const Floats steps = scale != 0 ? load<Floats>(columns + c * kPanel + row) / scale : 0;
      const auto code = as<Words>(__builtin_convertvector(nearest_code(steps, zero) + zero, Ints));
      lines[c / kQuad] |= code << (c % kQuad * 8);
    }
    for (int64_t i = 0; i < bits; ++i) {
      store(bits == 4 ? lines[i] | lines[i + 4] << 4 : lines[i], codes + i * kLine + row * kQuad);
    }
  }
}

LIMPID_INLINE void round_block(const float* x, int zero, RoundedBlock& block) {
  const hn::CappedTag<float, kLanes> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const hn::Rebind<std::int8_t, decltype(floats)> bytes;
  constexpr int kStep = hn::MaxLanes(floats);
  auto magnitudes = hn::Zero(ints), sums = hn::Zero(ints);
#pragma GCC unroll 4
  for (int c = 0; c < kBlock; c += kStep) {
    magnitudes = hn::Max(magnitudes, hn::BitCast(ints, hn::Abs(hn::LoadU(floats, x + c))));
  }
  const std::int32_t greatest = hn::GetLane(hn::MaxOfLanes(ints, magnitudes));
  const auto largest = as<float>(greatest);
  const auto divisor = hn::Set(floats, greatest == 0 ? 1 : largest);
#pragma GCC unroll 4
  for (int c = 0; c < kBlock; c += kStep) {
    const auto steps = hn::LoadU(floats, x + c) / divisor * hn::Set(floats, kInputLimit);
    const auto rounded = hn::BitCast(ints, steps + hn::Set(floats, kRounder));
    const auto codes = hn::ShiftRight<24>(hn::ShiftLeft<24>(rounded));  // Small for a NaN too.
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes, block.codes + c);
    sums += codes;
  }
  block.scale = greatest < kInfinity ? largest / kInputLimit : as<float>(kNan);
  block.correction = -zero * hn::GetLane(hn::SumOfLanes(ints, sums));
}

void round_row(const float* row, int64_t count, int64_t bits, RoundedBlock* blocks) {
  for (; count >= kBlock; count -= kBlock, row += kBlock)
    round_block(row, zero_code(bits), *blocks++);
  if (count == 0) return;
  float padded[kBlock]{};
  std::memcpy(padded, row, count * sizeof(float));
  round_block(padded, zero_code(bits), *blocks);
}

// ---- Dot products of bytes ---------------------------------------------------------------------
//
// `add` adds to each lane the products of its four codes of the weight with four of the input. The
// sums of a block go from `start`, through eight of those, to `finish`.

#ifdef __AVX2__

// In assembly, since the rest of this file must not use the instruction.
template <int kBits>
struct VnniDots {
  LIMPID_INLINE static Ints start(const RoundedBlock& block) { return Ints{} + block.correction; }
  LIMPID_INLINE static Ints add(Ints sums, Words codes, Ints input) {
#ifdef __AVX512BW__
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(input));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(input));
#endif
    return sums;
  }
  LIMPID_INLINE static Ints finish(Ints sums, const RoundedBlock&) { return sums; }
};

#ifdef __AVX512BW__
using Native = __m512i;
LIMPID_INLINE Native multiply_pairs(Native a, Native b) { return _mm512_maddubs_epi16(a, b); }
LIMPID_INLINE Native add_pairs(Native a) { return _mm512_madd_epi16(a, _mm512_set1_epi16(1)); }
LIMPID_INLINE Native magnitudes(Native a) { return _mm512_abs_epi8(a); }
LIMPID_INLINE Native with_signs(Native a, Native signs) {
  return _mm512_mask_sub_epi8(a, _mm512_movepi8_mask(signs), Native{}, a);
}
#else
using Native = __m256i;
LIMPID_INLINE Native multiply_pairs(Native a, Native b) { return _mm256_maddubs_epi16(a, b); }
LIMPID_INLINE Native add_pairs(Native a) { return _mm256_madd_epi16(a, _mm256_set1_epi16(1)); }
LIMPID_INLINE Native magnitudes(Native a) { return _mm256_abs_epi8(a); }
LIMPID_INLINE Native with_signs(Native a, Native signs) { return _mm256_sign_epi8(a, signs); }
#endif

// Two products have to fit in 16 bits. In 4 bits, a whole block's do. In 8 bits two do, once the
// weight's sign has moved to the input.
template <int kBits>
struct Dots {
  LIMPID_INLINE static Ints start(const RoundedBlock&) { return Ints{}; }
  LIMPID_INLINE static Ints add(Ints sums, Words codes, Ints input) {
    if constexpr (kBits == 4) {
      const Native pairs = multiply_pairs(as<Native>(codes), as<Native>(input));
      sums = as<Ints>(as<Shorts>(sums) + as<Shorts>(pairs));
    } else {
      const auto weight = as<Native>(codes ^ 0x80808080);
      sums += as<Ints>(
          add_pairs(multiply_pairs(magnitudes(weight), with_signs(as<Native>(input), weight))));
    }
    asm("" : "+v"(sums));  // Or GCC puts all the additions last, and runs out of registers.
    return sums;
  }
  LIMPID_INLINE static Ints finish(Ints sums, const RoundedBlock& block) {
    return kBits == 4 ? as<Ints>(add_pairs(as<Native>(sums))) + block.correction : sums;
  }
};

#else

template <int kBits>
struct Dots {
  LIMPID_INLINE static Ints start(const RoundedBlock&) { return Ints{}; }
  LIMPID_INLINE static Ints add(Ints sums, Words codes, Ints input) {
    constexpr std::int16_t kZero = zero_code(kBits);
    const Shorts even = as<Shorts>(codes & 0x00FF00FF) - kZero;
    const Shorts odd = as<Shorts>(codes >> 8 & 0x00FF00FF) - kZero;
    const Shorts pairs =
        even * (as<Shorts>(as<Words>(input) << 8) >> 8) + odd * (as<Shorts>(input) >> 8);
    return sums + (as<Ints>(as<Words>(pairs) << 16) >> 16) + (as<Ints>(pairs) >> 16);
  }
  LIMPID_INLINE static Ints finish(Ints sums, const RoundedBlock&) { return sums; }
};

template <int kBits>
using VnniDots = Dots<kBits>;

#endif

// ---- Products ----------------------------------------------------------------------------------

// Asks for the weight a page ahead. A line from further on has its address translated in time,
// which is worth a tenth where pages are small.
template <int kBits>
LIMPID_INLINE void prefetch(const std::uint8_t* codes, const std::uint16_t* scales) {
  constexpr int64_t kPage = 4096, kTile = kBits * kLine;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kTile; i += kLine) __builtin_prefetch(codes + kPage + i);
  __builtin_prefetch(scales + 2 * kPage / kTile * kPanel);
  if (as<std::uintptr_t>(codes) % kPage < kTile) __builtin_prefetch(codes + 4 * kPage, 0, 2);
}

LIMPID_INLINE Floats load_scales(const std::uint16_t* scales) {
#ifdef __AVX512BW__  // GCC would convert the halves one by one.
  return as<Floats>(as<Words>(_mm512_maskz_cvtepu16_epi32(0xFFFF, load<__m256i>(scales))) << 16);
#elif defined(__AVX2__)
  return as<Floats>(as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(scales))) << 16);
#else
  return as<Floats>(__builtin_convertvector(load<BFloats>(scales), Words) << 16);
#endif
}

template <template <int> class Dot, int kBits, int kRows>
LIMPID_INLINE void add_tile(const std::uint8_t* codes, const std::uint16_t* scales,
                            const RoundedBlock* input, int64_t stride,
                            Floats (&totals)[kRows][kVectors]) {
  Ints sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = Dot<kBits>::start(input[i / kVectors * stride]);
  }
#pragma GCC unroll 8
  for (int step = 0; step < 8; ++step) {
    const int line = step * kBits / 8, is_high = kBits == 4 ? step % 2 : 0;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      auto weight = load<Words>(codes + line * kLine + v * sizeof(Words));
      if (kBits == 4) weight = weight >> 4 * is_high & 0x0F0F0F0F;
      const auto quad = load<std::int32_t>(input[r * stride].codes + (line + 4 * is_high) * kQuad);
      sums[r][v] = Dot<kBits>::add(sums[r][v], weight, Ints{} + quad);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int r = i / kVectors, v = i % kVectors;
    const RoundedBlock& block = input[r * stride];
    const Floats scale = load_scales(scales + v * kLanes);
    totals[r][v] += __builtin_convertvector(Dot<kBits>::finish(sums[r][v], block), Floats) *
                    (scale * block.scale);
  }
}

/// One panel, for the rows from `row` on: kRows at a time, and what is left in smaller steps.
template <template <int> class Dot, int kBits, int kRows>
void multiply_panel(const QuantizedProduct& p, int64_t panel, int64_t row) {
  const int64_t blocks = p.blocks, left = panel * kPanel;
  const int64_t width = p.columns - left < kPanel ? p.columns - left : kPanel;
  for (; row + kRows <= p.rows; row += kRows) {
    const std::uint8_t* codes = p.codes + panel * blocks * kBits * kLine;
    const std::uint16_t* scales = p.scales + panel * blocks * kPanel;
    const RoundedBlock* input = p.input + row * blocks;
    Floats totals[kRows][kVectors]{};
    for (int64_t b = 0; b < blocks; ++b, codes += kBits * kLine, scales += kPanel) {
      if (row == 0) prefetch<kBits>(codes, scales);
      add_tile<Dot, kBits>(codes, scales, input + b, blocks, totals);
    }
    Floats bias[kVectors]{};
    const auto copy = [width](void* target, const void* source) {
      width == kPanel ? std::memcpy(target, source, kPanel * sizeof(float))
                      : std::memcpy(target, source, width * sizeof(float));
    };
    if (p.bias != nullptr) copy(bias, p.bias + left);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      Floats results[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) results[v] = totals[r][v] + bias[v];
      copy(p.result + (row + r) * p.columns + left, results);
    }
  }
  if constexpr (kRows > 1) {
    if (row < p.rows) multiply_panel<Dot, kBits, kRows / 2>(p, panel, row);
  }
}

template <template <int> class Dot>
void multiply(const QuantizedProduct& p, int64_t first, int64_t end) {
  const auto run = p.bits == 4 ? multiply_panel<Dot, 4, kTall> : multiply_panel<Dot, 8, kTall>;
  for (int64_t panel = first; panel < end; ++panel) run(p, panel, 0);
}

}  // namespace

template <Level>
const QuantizedLoops& QuantizedLoops::at() {
  static constexpr QuantizedLoops kTable{kernels::quantize_tile, kernels::round_row,
                                         kernels::multiply<Dots>, kernels::multiply<VnniDots>};
  return kTable;
}
template const QuantizedLoops& QuantizedLoops::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
