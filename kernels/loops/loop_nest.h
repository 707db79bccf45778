// The fewest nested loops that visit corresponding elements of several strided arrays.
//
// Dimensions of size 1 are dropped, the rest are ordered so that the inner loop takes the shortest
// steps, and neighbours that every array steps through evenly become one. A nest holds no pointers:
// it yields byte offsets, so it can be made once and used on any memory of the same layout.
//
//   const LoopNest nest(sizes, layouts);
//   parallel_for(nest.count(), kGrain, [&](int64_t begin, int64_t end) {
//     nest.for_each_run(begin, end, [&](const int64_t* offsets, int64_t count) {
//       ...  // element i of operand k is offsets[k] + i * nest.stride(0, k) bytes from its start
//     });
//   });
#pragma once

#include <limpid/core/geometry.h>
#include "kernels/runtime/scratch.h"

#include <algorithm>
#include <span>

namespace limpid::kernels {

/// Where an array's elements lie. Strides count elements and are not negative. The sizes broadcast
/// to those of the loop, so the result of a reduction is described with its reduced sizes as 1.
struct Layout {
  DType dtype;
  std::span<const int64_t> sizes, strides;
};

/// It refers to `spec`, which must outlive it.
inline Layout layout_of(const Spec& spec) { return {spec.dtype, spec.sizes, spec.strides}; }

class LoopNest {
 public:
  /// `Memory` follows the strides, with earlier operands having the first say.
  /// `Logical` visits the elements in row-major order of their indexes.
  enum class Order : bool { Memory, Logical };

  LoopNest(std::span<const int64_t> sizes, std::span<const Layout> operands,
           Order order = Order::Memory);

  /// At least 2: loops of size 1 make up the number. Loop 0 is the innermost.
  int depth() const { return depth_; }
  int operands() const { return operands_; }
  /// The number of elements.
  int64_t count() const { return count_; }
  int64_t size(int loop) const { return row(loop)[0]; }
  /// In bytes.
  int64_t stride(int loop, int operand) const { return row(loop)[1 + operand]; }

  void swap_loops(int first, int second) {
    std::swap_ranges(row(first), row(first) + 1 + operands_, row(second));
  }

  /// An odometer over the loops from `first` outwards, which starts after `position` steps.
  class Cursor {
   public:
    Cursor(const LoopNest& nest, int first, int64_t position = 0);

    /// For each operand, in bytes.
    int64_t* offsets() { return state_.data(); }

    void advance() {
      const int operands = nest_.operands_;
      for (int loop = first_; loop < nest_.depth_; ++loop) {
        int64_t& index = state_[operands + loop];
        const bool carries = ++index == nest_.size(loop);
        const int64_t steps = carries ? 1 - index : 1;
        for (int k = 0; k < operands; ++k) state_[k] += steps * nest_.stride(loop, k);
        if (!carries) return;
        index = 0;
      }
    }

   private:
    const LoopNest& nest_;
    int first_;
    Scratch<int64_t, 24> state_;  // The offsets, then an index for each loop.
  };

  /// Calls `body(offsets, count)` on the stretches of loop 0 that hold elements [begin, end).
  template <class Body>
  void for_each_run(int64_t begin, int64_t end, const Body& body) const {
    if (begin >= end) return;
    Cursor cursor(*this, 1, begin / size(0));
    int64_t* offsets = cursor.offsets();
    for (int64_t skip = begin % size(0); begin < end; skip = 0, cursor.advance()) {
      const int64_t count = std::min(size(0) - skip, end - begin);
      for (int k = 0; skip != 0 && k < operands_; ++k) offsets[k] += skip * stride(0, k);
      body(static_cast<const int64_t*>(offsets), count);
      for (int k = 0; skip != 0 && k < operands_; ++k) offsets[k] -= skip * stride(0, k);
      begin += count;
    }
  }

 private:
  int64_t* row(int loop) { return table_.data() + loop * (1 + operands_); }
  const int64_t* row(int loop) const { return table_.data() + loop * (1 + operands_); }

  void sort_loops();
  void merge_loops();

  int operands_;
  int depth_ = 0;
  int64_t count_ = 1;
  Scratch<int64_t, 40> table_;  // A row for each loop: its size, then each operand's stride.
};

}  // namespace limpid::kernels
