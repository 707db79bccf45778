// What a call of a pointwise operator comes down to: an inner loop and its parameters. The kernels
// find that on each call. A compiled program finds it once, and runs several loops over each tile.
#pragma once

#include <limpid/dispatch/call.h>
#include "kernels/pointwise/loops.h"

namespace limpid::kernels {

class StridedLoop;

struct PointwisePlan {
  /// At the instruction-set level that was in use when the plan was made. Its inputs are the
  /// call's operands, in order.
  const InnerLoop* loop;
  std::array<Parameter, InnerLoop::kMaxParameters> parameters;
  /// The dtype in which the operands meet; the loop may work in a wider one.
  DType dtype;
  FormulaId function;

  /// Whether input k must be rounded to `dtype` on its way to the loop's wider one. Any other
  /// converts directly, and what the loop gives converts directly to the result's dtype.
  bool rounds(std::size_t k, const Spec& input) const;
  /// Runs on the result and the inputs where they lie, if that beats tiles. Else returns false.
  bool run_unbuffered(const StridedLoop& walk, void* const* data) const;
  /// Whether the call is to be refused if input 1 holds a zero.
  bool divides_integers() const { return loop->divides && !is_floating(dtype); }
};

/// For a call that has passed its shape rule, in any form, on tensors that may be Meta. Empty for
/// an operator with no inner loop: one that is not pointwise, a copy or fill, or a user's own.
std::optional<PointwisePlan> plan_pointwise(const Call& call);

}  // namespace limpid::kernels
