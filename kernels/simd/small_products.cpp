// A row of the result is one vector that is no wider than it, or two that overlap. So nothing is
// masked, padded or copied back.
#include "kernels/matmul/small_products.h"

#include "kernels/runtime/workspace.h"

#include <hwy/highway.h>

namespace limpid::kernels {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
constexpr int kWidest = hn::MaxLanes(hn::ScalableTag<T>());

// Rows from `top` on, whose second vector starts at column `second`. Each element takes its terms
// in order. Unless the tile `kIsWhole`, the last row stands in for those that are missing.
template <class T, int kWidth, int kVectors, int kRows, bool kIsWhole>
HWY_INLINE void multiply_tile(const Product<T>& p, int64_t top, int64_t second) {
  const hn::CappedTag<T, kWidth> d;
  using V = hn::Vec<decltype(d)>;
  const auto *a = static_cast<const T*>(p.a.data), *b = static_cast<const T*>(p.b.data);
  const auto each = [&](const auto& body) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int64_t row = top + i / kVectors;
      body(i, kIsWhole ? row : HWY_MIN(row, p.rows - 1), i % kVectors * second);
    }
  };
  V sums[kRows * kVectors];
  each([&](int i, int64_t, int64_t) { sums[i] = hn::Zero(d); });
  for (int64_t k = 0; k < p.depth; ++k) {
    each([&](int i, int64_t row, int64_t col) {
      const V factor = hn::Set(d, a[row * p.a.row_stride + k * p.a.col_stride]);
      sums[i] = hn::MulAdd(factor, hn::LoadU(d, b + k * p.b.row_stride + col), sums[i]);
    });
  }
  each([&](int i, int64_t, int64_t) { sums[i] = sums[i] * hn::Set(d, p.alpha); });
  // All of the addend is read before any is overwritten.
  if (p.beta != 0) {
    each([&](int i, int64_t row, int64_t col) {
      const T* line = static_cast<const T*>(p.addend.data) + row * p.addend.row_stride;
      const V addend = p.addend.col_stride == 0 ? hn::Set(d, *line) : hn::LoadU(d, line + col);
      sums[i] = hn::MulAdd(hn::Set(d, p.beta), addend, sums[i]);
    });
  }
  each([&](int i, int64_t row, int64_t col) {
    hn::StoreU(sums[i], d, p.out + row * p.out_stride + col);
  });
}

// Computes `count` columns from column `first` on.
template <class T, int kWidth, int kVectors>
void multiply_columns(const Product<T>& whole, const Batch& batch, int64_t first, int64_t count) {
  const bool packs = count > 1 && whole.b.col_stride != 1;
  const Workspace<T> packed(packs ? whole.depth * count : 0);
  Product<T> p = whole;
  if (packs) p.b.row_stride = count;
  if (p.beta != 0)
    p.addend.data = static_cast<const T*>(p.addend.data) + first * p.addend.col_stride;
  for (int64_t n = 0; n < batch.count; ++n) {
    const T* b =
        static_cast<const T*>(whole.b.data) + n * batch.b_stride + first * whole.b.col_stride;
    for (int64_t j = 0; packs && j < count; ++j) {
      for (int64_t k = 0; k < p.depth; ++k) {
        packed.data()[k * count + j] = b[k * whole.b.row_stride + j * whole.b.col_stride];
      }
    }
    p.a.data = static_cast<const T*>(whole.a.data) + n * batch.a_stride;
    p.b.data = packs ? packed.data() : b;
    p.out = whole.out + n * batch.out_stride + first;
    int64_t top = 0;
    if constexpr (kVectors == 1) {  // Eight sums hide each other's latency.
      for (; top + 8 <= p.rows; top += 8) multiply_tile<T, kWidth, 1, 8, true>(p, top, 0);
    }
    for (; top < p.rows; top += 4)
      multiply_tile<T, kWidth, kVectors, 4, false>(p, top, count - kWidth);
  }
}

template <class T, int kWidth = kWidest<T>>
HWY_FLATTEN void multiply_any_columns(const Product<T>& p, const Batch& batch, int64_t first,
                                      int64_t count) {
  if constexpr (kWidth > 1) {
    if (count < kWidth) return multiply_any_columns<T, kWidth / 2>(p, batch, first, count);
  }
  if constexpr (kWidth > 1 || kWidest<T> == 1) {
    if (count > kWidth) return multiply_columns<T, kWidth, 2>(p, batch, first, count);
  }
  multiply_columns<T, kWidth, 1>(p, batch, first, count);
}

template <class T>
HWY_INLINE const T* adjacent(const T* first, int64_t stride, int64_t count, T* room) {
  if (stride == 1) return first;
  for (int64_t i = 0; i < count; ++i) room[i] = first[i * stride];
  return room;
}

template <class T>
void take_dots(const Product<T>& p, const Batch& batch) {
  const hn::CappedTag<T, 8> d;
  constexpr int64_t kStep = hn::MaxLanes(decltype(d)());
  const int64_t depth = p.depth;
  const Workspace<T> room(2 * depth);
  for (int64_t n = 0; n < batch.count; ++n) {
    const T* b = adjacent(static_cast<const T*>(p.b.data) + n * batch.b_stride, p.b.row_stride,
                          depth, room.data());
    for (int64_t row = 0; row < p.rows; ++row) {
      const T* a =
          adjacent(static_cast<const T*>(p.a.data) + n * batch.a_stride + row * p.a.row_stride,
                   p.a.col_stride, depth, room.data() + depth);
      auto even = hn::Zero(d), odd = even;
      int64_t k = 0;
      for (; k + 2 * kStep <= depth; k += 2 * kStep) {
        even = hn::MulAdd(hn::LoadU(d, a + k), hn::LoadU(d, b + k), even);
        odd = hn::MulAdd(hn::LoadU(d, a + k + kStep), hn::LoadU(d, b + k + kStep), odd);
      }
      T rest = 0;
      for (; k < depth; ++k) rest += a[k] * b[k];
      p.out[n * batch.out_stride + row * p.out_stride] =
          p.alpha * (hn::GetLane(hn::SumOfLanes(d, even + odd)) + rest);
    }
  }
}

template <class T>
void multiply(const Product<T>& p, const Batch& batch) {
  for (int64_t first = 0; first < p.cols; first += 2 * kWidest<T>) {
    multiply_any_columns(p, batch, first, HWY_MIN(p.cols - first, 2 * kWidest<T>));
  }
}

}  // namespace

template <class T>
template <Level>
const SmallProducts<T>& SmallProducts<T>::at() {
  static constexpr SmallProducts kTable{kernels::multiply<T>, kernels::take_dots<T>};
  return kTable;
}
template const SmallProducts<float>& SmallProducts<float>::at<Level::LIMPID_LEVEL>();
template const SmallProducts<double>& SmallProducts<double>::at<Level::LIMPID_LEVEL>();

}  // namespace limpid::kernels
