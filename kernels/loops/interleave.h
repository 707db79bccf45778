// Rows side by side, so that a vector holds one element of each. A loop over such vectors needs no
// care for short rows, strides or edges: it is the scalar loop, run on several rows at once.
#pragma once

#include "kernels/loops/block_copy.h"

#include <algorithm>

namespace limpid::kernels {

/// The strides count elements.
template <class T>
Block block_at(const T* first, int64_t down, int64_t across) {
  constexpr int64_t kSize = sizeof(T);
  return {reinterpret_cast<std::byte*>(const_cast<T*>(first)), dtype_of<T>, down * kSize,
          across * kSize};
}

/// `count` consecutive rows of `length` elements, as [length][lanes] with `count <= lanes`.
template <class T>
struct Interleaving {
  int64_t count, length, lanes;

  /// Lanes without a row become zeros.
  void interleave(const T* rows, T* vectors) const {
    if (count < lanes) std::fill_n(vectors, length * lanes, T{0});
    table<BlockCopy>().copy(block_at(vectors, lanes, 1), block_at(rows, 1, length), length, count);
  }

  void separate(const T* vectors, T* rows) const {
    table<BlockCopy>().copy(block_at(rows, length, 1), block_at(vectors, 1, lanes), count, length);
  }
};

}  // namespace limpid::kernels
