#include "kernels/pointwise/chain.h"

#include "kernels/simd/float_vectors.h"

namespace limpid::kernels {
namespace {

namespace hn = vectors::hn;
using vectors::kLanes;

/// The vectors in a full strip take half of the registers. A short strip has a general register for
/// each one's place.
constexpr int kFull = HWY_TARGET == HWY_AVX3 ? 16 : 8, kShort = 8;
/// How many floats ahead a link fetches, and in runs of at least how many.
constexpr int64_t kAhead = 2048, kLongRun = 1024;
constexpr int64_t kLine = 64 / sizeof(float);

// What a function has besides input 0: the parameters, and inputs that are loaded if it asks.
template <class Tag>
struct Others {
  hn::Vec<Tag> first, second;
  const float *y_at, *z_at;

  HWY_INLINE hn::Vec<Tag> y() const { return hn::LoadU(Tag(), y_at); }
  HWY_INLINE hn::Vec<Tag> z() const { return hn::LoadU(Tag(), z_at); }
};

// Calls `visit` on the function. Each rounds just as its twin in pointwise_loops.cpp does.
// clang-format off
template <class V, class Visit>
HWY_INLINE bool with_function(Pointwise function, const Visit& visit) {
  using enum Pointwise;
  const V zero = hn::Zero(hn::DFromV<V>()), one = hn::Set(hn::DFromV<V>(), 1);
  switch (function) {
    case Neg: return visit([](V x, auto) { return hn::Neg(x); });
    case Abs: return visit([](V x, auto) { return hn::Abs(x); });
    case Square: return visit([](V x, auto) { return x * x; });
    case Relu: return visit([=](V x, auto) { return hn::IfThenZeroElse(x < zero, x); });
    case Reciprocal: return visit([=](V x, auto) { return one / x; });
    case Sqrt: return visit([](V x, auto) { return hn::Sqrt(x); });
    case Rsqrt: return visit([=](V x, auto) { return one / hn::Sqrt(x); });
    case Add: return visit([](V x, auto o) { return x + o.first * o.y(); });
    case AddScalar: return visit([](V x, auto o) { return x + o.second * o.first; });
    case Mul: return visit([](V x, auto o) { return x * o.y(); });
    case MulScalar: return visit([](V x, auto o) { return x * o.first; });
    case Div: return visit([](V x, auto o) { return x / o.y(); });
    case DivScalar: return visit([](V x, auto o) { return x / o.first; });
    case Addcmul: return visit([](V x, auto o) { return x + o.first * o.y() * o.z(); });
    case Addcdiv: return visit([](V x, auto o) { return x + o.first * o.y() / o.z(); });
    case TanhBackward: return visit([=](V g, auto o) { return g * (one - o.y() * o.y()); });
    case SigmoidBackward: return visit([=](V g, auto o) { return g * (one - o.y()) * o.y(); });
    case ThresholdBackward:
      return visit([](V g, auto o) { return hn::IfThenZeroElse(o.y() <= o.first, g); });
    default: return false;
  }
}
// clang-format on

// Unrolled, so that arrays with one entry for each vector stay in registers.
template <int kCount, class Body>
HWY_INLINE void repeat(const Body& body) {
#pragma GCC unroll 16
  for (int j = 0; j < kCount; ++j) body(j);
}

// Runs the links on the vectors that start at `at(tile, 0)`, `at(tile, 1)` and so on. These may
// overlap, even in place, since a link reads all its vectors before it writes one.
template <class Tag, int kVectors, class At>
HWY_INLINE void run_strip(const Link* link, const Link* end, void* const* tiles, bool fetches,
                          const At& at) {
  using V = hn::Vec<Tag>;
  constexpr Tag d;
  const auto tile = [&](std::uint32_t number) { return static_cast<float*>(tiles[number]); };
  V held[kVectors];
  repeat<kVectors>([&](int j) { held[j] = hn::Zero(d); });
  for (; link != end; ++link) {
    if (fetches && link->fetched != Link::kNoTile) {
      const float* ahead = at(tile(link->fetched), 0) + kAhead;
      // Into the second-level cache, which can wait on more lines at once than the first.
      repeat<kVectors * kLanes / kLine>(
          [&](int j) { __builtin_prefetch(ahead + j * kLine, 0, 2); });
    }
    if (link->loads) {
      repeat<kVectors>([&, x = tile(link->inputs[0])](int j) { held[j] = hn::LoadU(d, at(x, j)); });
    }
    with_function<V>(link->function, [&](auto function) {
      float *y = tile(link->inputs[1]), *z = tile(link->inputs[2]);
      const V first = hn::Set(d, link->parameters[0]), second = hn::Set(d, link->parameters[1]);
      repeat<kVectors>([&](int j) {
        held[j] = function(held[j], Others<Tag>{first, second, at(y, j), at(z, j)});
      });
      return true;
    });
    if (link->stores) {
      repeat<kVectors>(
          [&, out = tile(link->result)](int j) { hn::StoreU(held[j], d, at(out, j)); });
    }
  }
}

// Vectors follow the cache lines of the first input, as those of the others often do too, and the
// outermost are moved inside the run. Strips must not overlap, so each leaves a vector or nothing.
template <class Tag>
HWY_FLATTEN void run_strips(const Link* first, const Link* end, void* const* tiles, int64_t count) {
  constexpr int64_t kWidth = hn::MaxLanes(Tag());
  const int64_t last = count - kWidth;
  int64_t start = -static_cast<int64_t>(reinterpret_cast<std::uintptr_t>(tiles[first->inputs[0]]) /
                                        sizeof(float) % kWidth);
  if constexpr (kWidth > 1) {
    constexpr int64_t kSpan = kFull * kWidth;
    const auto fits = [&](int64_t stop) {
      return stop <= last || (stop >= count && stop - kWidth < count);
    };
    for (; fits(start + kSpan); start += kSpan) {
      run_strip<Tag, kFull>(first, end, tiles, count >= kLongRun, [=](float* tile, int j) {
        if (j == 0) return tile + HWY_MAX(start, 0);
        if (j == kFull - 1) return tile + HWY_MIN(start + j * kWidth, last);
        // Opaque, or GCC would keep an offset for each vector.
        return static_cast<float*>(__builtin_assume_aligned(tile + (start + kWidth), 4)) +
               (j - 1) * kWidth;
      });
    }
  }
  for (int64_t stop = 0; start < count; start = stop) {
    stop = count - start <= kShort * kWidth ? count : HWY_MIN(start + kShort * kWidth, last);
    int64_t at[kShort];
    repeat<kShort>([&](int j) {
      at[j] = HWY_MIN(j == 0 ? HWY_MAX(start, 0) : start + j * kWidth, stop - kWidth);
    });
    run_strip<Tag, kShort>(first, end, tiles, false,
                           [&](float* tile, int j) { return tile + at[j]; });
  }
}

// Where Highway has no vectors, the inner loops still have the compiler's.
bool can_link(Pointwise function) {
  return kLanes > 1 && with_function<vectors::Vector>(function, [](auto) { return true; });
}

void run(const Link* first, const Link* end, void* const* tiles, int64_t count) {
  if constexpr (kLanes > 1) {
    if (count >= kLanes) return run_strips<vectors::Floats>(first, end, tiles, count);
    run_strips<hn::CappedTag<float, 1>>(first, end, tiles, count);
  }
}

}  // namespace

template <Level>
const Chains& Chains::at() {
  static constexpr Chains kTable{kernels::can_link, kernels::run};
  return kTable;
}
template const Chains& Chains::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
