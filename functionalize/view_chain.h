// How a tensor in a scope comes from its storage's base: a chain of view steps, linked from child
// to parent and shared among the views that have steps in common.
#pragma once

#include <limpid/dispatch/call.h>
#include "functionalize/intrusive_list.h"

namespace limpid::detail::functional {

/// A longer chain is given up for one window on the storage, so that no write costs more than this.
inline constexpr int kLongestChain = 48;

struct ViewNode final : Counted, Listed<ViewNode> {
  /// The start of a chain.
  ViewNode(const Spec& spec, std::uint32_t epoch)
      : spec(spec), epoch(epoch), repeats(!spec.is_contiguous() && spec.overlaps_itself()) {}
  ViewNode(const Spec& spec, ViewNode& parent, BoundOp step)
      : spec(spec),
        parent(Ref<ViewNode>::share(&parent)),
        step(std::move(step)),
        epoch(parent.epoch),
        depth(parent.depth + 1),
        repeats(parent.repeats || (this->step.op().has(kRepeats) && spec.overlaps_itself())) {}

  /// Eager's geometry, on the tensor's storage.
  Spec spec;
  Ref<ViewNode> parent;
  BoundOp step;
  /// Defined only while it is current, and then the node is on its storage's list.
  Tensor value;
  /// How often the storage had been widened. A chain from before the last time is void.
  std::uint32_t epoch;
  int depth = 0;
  /// Whether some step shows an element twice, so that the chain has no inverse.
  bool repeats;
  /// Whether a write to the node is known to be allowed, and to have been recorded.
  bool claimed = false, recorded = false;
};

Ref<ViewNode> take_step(ViewNode& parent, const BoundOp& step);

/// Takes a view of a value, or its copy if the thread does not reapply views.
Tensor replay(const BoundOp& step, const Tensor& value);

/// Whether a value of the node gives one of the chain's start with no need for the old one.
bool determines_base(const ViewNode& node);

/// `base` with `value` in the node's place, through the inverse of each step. With `reuse`, the
/// result may be in `base`'s memory.
Tensor fold_into(const Tensor& base, const ViewNode& node, Tensor value, bool reuse);

}  // namespace limpid::detail::functional
