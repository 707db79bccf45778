// Lists of dimension indexes, as `permute` takes them. Internal to the library.
#pragma once

#include <limpid/core/dims.h>

#include <algorithm>

namespace limpid {

/// 0, 1, ..., rank - 1.
inline Dims all_dims(int64_t rank) {
  Dims dims;
  for (int64_t dim = 0; dim < rank; ++dim) dims.push_back(dim);
  return dims;
}

/// The dimensions by decreasing stride. Those of equal strides keep their order.
inline Dims outermost_first(const Dims& strides) {
  Dims order = all_dims(static_cast<int64_t>(strides.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) { return strides[dim]; });
  return order;
}

}  // namespace limpid
