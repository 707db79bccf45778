// Lists of dimension indexes, as `permute` takes them. Internal to the library.
#pragma once

#include <limpid/core/dims.h>

#include <algorithm>

namespace limpid {

/// first, first + 1, ..., end - 1.
inline Dims dims_from(int64_t first, int64_t end) {
  Dims dims;
  for (int64_t dim = first; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

inline Dims all_dims(int64_t rank) { return dims_from(0, rank); }

/// The dimensions by decreasing stride. Those of equal strides keep their order.
inline Dims outermost_first(const Dims& strides) {
  Dims order = all_dims(static_cast<int64_t>(strides.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return strides[dim]; });
  return order;
}

}  // namespace limpid
