// How a tensor in a scope is derived from its storage's base: a chain of view steps, linked from
// child to parent. Views with a common prefix share its nodes.
#pragma once

#include <limpid/dispatch/call.h>
#include "functionalize/intrusive_list.h"

namespace limpid::detail::functional {

/// A longer chain is replaced by one window on the storage, which bounds the cost of a write.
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
  /// How many times the storage had been widened. A chain from an earlier epoch is invalid.
  std::uint32_t epoch;
  int depth = 0;
  /// Whether some step repeats an element, so that the chain has no inverse.
  bool repeats;
  /// Whether a write to the node is known to be allowed, and to have been recorded.
  bool claimed = false, recorded = false;
};

Ref<ViewNode> take_step(ViewNode& parent, const BoundOp& step);

/// Takes a view of a value, or its copy if the thread does not reapply views.
Tensor replay(const BoundOp& step, const Tensor& value);

/// Whether the base's new value follows from the node's value alone, without the old base.
bool determines_base(const ViewNode& node);

/// `base` with `value` in the node's place, through the inverse of each step. With `reuse`, the
/// result may be in `base`'s memory.
Tensor fold_into(const Tensor& base, const ViewNode& node, Tensor value, bool reuse);

}  // namespace limpid::detail::functional
