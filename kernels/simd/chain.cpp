#include "kernels/pointwise/chain.h"

#include "kernels/simd/float_vectors.h"
#include "kernels/simd/formula_vectors.h"

#include <climits>

namespace limpid::kernels {
namespace {

namespace hn = vectors::hn;
using vectors::kLanes;

/// The vectors in a full strip take half of the registers. A short strip has a general register for
/// each one's place.
constexpr int kFull = HWY_TARGET == HWY_AVX3 ? 16 : 8, kShort = 8;
/// In a longer chain, short strips let the processor load the next while it computes this one.
constexpr int kLongestFull = kFull > kShort ? 5 : INT_MAX;
/// How many floats ahead a link fetches, and in runs of at least how many.
constexpr int64_t kAhead = 2048, kLongRun = 1024;
constexpr int64_t kLine = 64 / sizeof(float);

// Unrolled, so that arrays with one entry for each vector stay in registers.
template <int kCount, class Body>
HWY_INLINE void repeat(const Body& body) {
#pragma GCC unroll 16
  for (int j = 0; j < kCount; ++j) body(j);
}

// Replaces each of `held`, which is input 0, with the formula's result.
template <class F, class Tag, int kVectors, class At, std::size_t... kOther, std::size_t... kExtra>
HWY_INLINE void apply(const Link& link, void* const* tiles, [[maybe_unused]] const At& at,
                      hn::Vec<Tag> (&held)[kVectors], std::index_sequence<kOther...>,
                      std::index_sequence<kExtra...>) {
  using Vector = lanes::Vector<Tag>;
  [[maybe_unused]] float* const others[]{static_cast<float*>(tiles[link.inputs[1]]),
                                         static_cast<float*>(tiles[link.inputs[2]])};
  [[maybe_unused]] const Vector parameters[]{hn::Set(Tag(), link.parameters[0]),
                                             hn::Set(Tag(), link.parameters[1])};
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) {
    held[j] = F::formula(Vector(held[j]), Vector(hn::LoadU(Tag(), at(others[kOther], j)))...,
                         parameters[kExtra]...)
                  .value;
  }
}

// Says whether F is the link's formula. Compilers turn a run of these into a table of jumps.
template <class F, class Tag, int kVectors, class At>
HWY_INLINE bool apply_if(FormulaId formula, const Link& link, void* const* tiles, const At& at,
                         hn::Vec<Tag> (&held)[kVectors]) {
  if constexpr (is_cheap<F>()) {
    if (formula != Formulas::id<F>) return false;
    using Info = ops::FormulaInfo<F>;
    apply<F, Tag>(link, tiles, at, held, std::make_index_sequence<Info::tensors - 1>(),
                  std::make_index_sequence<Info::scalars>());
    return true;
  }
  return false;
}

template <class Tag, int kVectors, class At, class... F>
HWY_INLINE void apply_any(ops::TypeList<F...>, const Link& link, void* const* tiles, const At& at,
                          hn::Vec<Tag> (&held)[kVectors]) {
  const FormulaId formula = link.function;
  static_cast<void>((apply_if<F, Tag>(formula, link, tiles, at, held) || ...));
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
    apply_any<Tag>(Formulas::Types(), *link, tiles, at, held);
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
    for (; end - first <= kLongestFull && fits(start + kSpan); start += kSpan) {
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
    run_strip<Tag, kShort>(first, end, tiles, count >= kLongRun,
                           [&](float* tile, int j) { return tile + at[j]; });
  }
}

// Where Highway has no vectors, the inner loops still have the compiler's.
bool can_link(FormulaId formula) {
  return kLanes > 1 && [&]<class... F>(ops::TypeList<F...>) {
    return ((is_cheap<F>() && formula == Formulas::id<F>) || ...);
  }(Formulas::Types());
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
