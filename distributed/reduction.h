// The arithmetic of a reduction. MPI's own lacks 16-bit floats, and leaves the order of a sum open.
#pragma once

#include <limpid/distributed/distributed.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace limpid::distributed {

// Integers wrap, 16-bit floats are rounded once, and a NaN wins a comparison.
template <class T>
void reduce_rows(ReduceOp op, const T* rows, int row_count, T* result, std::size_t length) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, Real>;
  constexpr std::size_t kBlock = 256;
  for (std::size_t at = 0; at < length; at += kBlock) {
    const std::size_t count = std::min(kBlock, length - at);
    std::array<Wide, kBlock> total;
    std::copy_n(rows + at, count, total.data());
    const auto fold = [&](auto combine) {
      for (int row = 1; row < row_count; ++row) {
        const T* values = rows + row * length + at;
        for (std::size_t i = 0; i < count; ++i) total[i] = combine(total[i], values[i]);
      }
    };
    if (op == ReduceOp::Min) {
      fold([](Wide a, Wide b) { return a < b || std::isnan(a) ? a : b; });
    } else if (op == ReduceOp::Max) {
      fold([](Wide a, Wide b) { return a > b || std::isnan(a) ? a : b; });
    } else if constexpr (std::is_integral_v<T>) {
      fold([](std::uint64_t a, std::uint64_t b) { return static_cast<Wide>(a + b); });
    } else {
      fold([](Wide a, Wide b) { return a + b; });
    }
    for (std::size_t i = 0; i < count; ++i)
      result[at + i] = static_cast<T>(op == ReduceOp::Avg ? total[i] / row_count : total[i]);
  }
}

/// Combines consecutive rows, each as long as `result`, from the first to the last.
inline void reduce_rows(ReduceOp op, DType dtype, const std::byte* rows, int row_count,
                        std::span<std::byte> result) {
  visit_dtype(dtype, [&]<class T>(T) {
    reduce_rows(op, reinterpret_cast<const T*>(rows), row_count,
                reinterpret_cast<T*>(result.data()), result.size() / sizeof(T));
  });
}

}  // namespace limpid::distributed
