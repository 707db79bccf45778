// The engine behind every indexing operator. At each position of a loop it moves one element
// between a plain array and an indexed one, whose place is shifted by an entry of a table:
//
//   plain[position]  <->  indexed[position + table[position] * step]
//
// Each array has a stride for each dimension of the loop, which may be 0 or negative. Writes that
// may meet are made by one thread in row-major order, so the last wins and sums are always the
// same.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::kernels {

/// What happens to the indexed array. The last three are for float32, float64 and int64.
enum class Access : std::uint8_t { Read, Write, Add, Multiply, Maximize, Minimize };

struct IndexedLoop {
  struct Array {
    std::byte* data;
    Dims strides;  ///< In elements.
  };

  Dims sizes;
  DType dtype;
  /// `indexed` has stride 0 wherever two positions may name one element. `table` holds int64s.
  Array plain, indexed, table;
  int64_t step;

  void run(Access access) const;
};

/// Whether a negative index counts from the end.
enum class Negatives : bool { Refused, Wrapped };

/// The index as int64s from 0 to below `size`; it is the tensor itself if that is so already.
/// Refuses an index that is out of range. `dim` is for the message.
Tensor checked_index(const Tensor& index, int64_t size, int64_t dim, Negatives negatives);

/// For each true element of a mask of bool or uint8, in row-major order: the offset that its
/// position has under `strides`.
Tensor true_offsets(const Tensor& mask, const Dims& strides);

}  // namespace limpid::kernels
