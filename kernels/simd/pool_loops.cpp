#include "kernels/nn/pool_loops.h"

#include "kernels/simd/row_walk.h"

#include <limits>

namespace limpid::kernels {
namespace simd {
namespace {

// What a vector of planes has found in a window so far.
template <class T, Pool kKind>
class Window {
 public:
  using Index = hwy::MakeSigned<T>;
  using Result = std::conditional_t<kKind == Pool::Mean || kKind == Pool::Max, T, Index>;

  HWY_INLINE void start(int64_t place) {
    using Limits = std::numeric_limits<T>;
    constexpr T kLowest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
    value_ = every_lane<T>(kKind == Pool::Mean ? 0 : kLowest);
    place_ = every_lane(static_cast<Index>(place));
  }

  HWY_INLINE void add(VectorOf<T> values, int64_t place) {
    if constexpr (kKind == Pool::Mean) {
      value_ += values;
    } else if constexpr (kKind == Pool::Max) {
      value_ = extreme<T, true>(value_, values);
    } else {
      auto wins = hn::Or(values > value_, nan_lanes<T>(values));
      if constexpr (kKind == Pool::PlaceOfFirstNan) wins = hn::AndNot(nan_lanes<T>(value_), wins);
      value_ = hn::IfThenElse(wins, values, value_);
      place_ = hn::IfThenElse(hn::RebindMask(kTag<Index>, wins),
                              every_lane(static_cast<Index>(place)), place_);
    }
  }

  HWY_INLINE VectorOf<Result> result(int64_t divisor) const {
    if constexpr (kKind == Pool::Max) {
      return value_;
    } else if constexpr (kKind != Pool::Mean) {
      return place_;
    } else if constexpr (std::is_floating_point_v<T>) {
      return divisor == 1 ? value_ : value_ / every_lane(static_cast<T>(divisor));
    } else {
      // The lowest integer cannot be divided by -1.
      if (divisor == -1) return hn::Zero(kTag<T>) - value_;
      T lanes[kLanesOf<T>];
      hn::StoreU(value_, kTag<T>, lanes);
      for (T& lane : lanes) lane /= divisor;
      return hn::LoadU(kTag<T>, lanes);
    }
  }

 private:
  VectorOf<T> value_;
  VectorOf<Index> place_;
};

// `kVectors` of planes share the walk over each window. Only a single vector can be partial.
template <class T, Pool kKind, int kVectors, template <class> class Place>
HWY_INLINE void pool_planes(const PoolRow& row, Place<T> at) {
  using Result = typename Window<T, kKind>::Result;
  const auto* input = static_cast<const T*>(row.input);
  for (int64_t j = 0; j < row.column_count; ++j) {
    const Span span = row.columns[j];
    Window<T, kKind> windows[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) windows[v].start(row.rows[0] + span.begin);
    for (int64_t k = 0; k < row.row_count; ++k) {
      const int64_t end = row.rows[k] + span.end;
      for (int64_t place = row.rows[k] + span.begin; place < end; place += row.column_step) {
        const T* pixel = input + (place - row.origin) * row.input_pitch;
        if constexpr (kVectors == 1) __builtin_prefetch(pixel + 256);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) windows[v].add(at.load(pixel + v * kLanesOf<T>), place);
      }
    }
    Result* pixel = static_cast<Result*>(row.output) + j * row.output_pitch;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      __builtin_bit_cast(Place<Result>, at)
          .store(windows[v].result(row.divisor * span.divisor), pixel + v * kLanesOf<T>);
    }
  }
}

template <class T, Pool kKind>
HWY_FLATTEN void pool_row(const PoolRow& given) {
  const PoolRow row = given;  // So that no store can change it.
  int64_t plane = 0;
  for (; plane + 4 * kLanesOf<T> <= row.planes; plane += 4 * kLanesOf<T>) {
    pool_planes<T, kKind, 4>(row, Whole<T>{plane});
  }
  each_vector<T>(plane, row.planes, [&](auto at) { pool_planes<T, kKind, 1>(row, at); });
}

}  // namespace
}  // namespace simd

template <class T>
template <Level>
const PoolLoops<T>& PoolLoops<T>::at() {
  using simd::pool_row;
  static constexpr PoolLoops kTable{{pool_row<T, Pool::Mean>, pool_row<T, Pool::Max>,
                                     pool_row<T, Pool::Place>, pool_row<T, Pool::PlaceOfFirstNan>}};
  return kTable;
}

template const PoolLoops<float>& PoolLoops<float>::at<Level::LIMPID_LEVEL>();
template const PoolLoops<double>& PoolLoops<double>::at<Level::LIMPID_LEVEL>();
template const PoolLoops<int64_t>& PoolLoops<int64_t>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
