// The Batch key, which runs a call on mapped tensors as one call on all their rows. Internal to the
// library.
//
// Autograd is above it, and so sees the calls of one row. A backward pass through a `vmap` that has
// ended is mapped in the same way, and sums over the rows wherever it reaches a tensor that they
// share.
#pragma once

#include "graph/transforms/rows.h"

namespace limpid {

/// Makes a new level the thread's innermost.
struct detail::VmapFrame {
  explicit VmapFrame(int64_t size);

  const batching::Level level;
  const VmapFrame* const outer = thread_state.vmap;

 private:
  Setting<const VmapFrame*> innermost_{thread_state.vmap, this};
  IncludeGuard key_{Key::Batch};
};

namespace batching {

/// The mapped tensor whose rows are those of `tensor`.
Tensor enter(const Tensor& tensor, Level level);
/// The rows, stacked.
Tensor leave(Tensor tensor, Level level);

/// A fresh call with a mapped operand, as a rule sees it.
struct Batch {
  const Call& call;
  const Levels& levels;
  /// Of one row.
  const Specs& results;
  /// Whether the caller wants only the sum over the rows. A rule that gives just that returns one
  /// result, and sets `is_summed`.
  bool wants_sum = false;
  mutable bool is_summed = false;

  int64_t rows() const { return levels->rows; }
  const Tensor& operator[](std::size_t i) const { return call.operands[i]; }
  bool maps(std::size_t i) const { return is_mapped(call.operands[i]); }
  /// Operand `i` as [rows, ...].
  Tensor all(std::size_t i) const {
    return (*this)[i].defined() ? rows_of((*this)[i], levels) : Tensor();
  }
};

/// Each result for all rows, in any sizes, and none a view of an operand. Empty if no rule takes
/// the call, which is then decomposed, or run row by row.
Results apply_rule(const Batch& batch);

}  // namespace batching
}  // namespace limpid
