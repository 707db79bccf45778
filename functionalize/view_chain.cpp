#include "functionalize/view_chain.h"

namespace limpid::detail::functional {
namespace {

BoundOp inverse_of(const ViewNode& node) {
  return node.step.op().inverse(node.step.attributes(), node.parent->spec);
}

Tensor beneath(const BoundOp& op, Operands values, Form form, bool reuse) {
  Results results = redispatch({.op = &op.op(),
                                .attributes = op.attributes(),
                                .operands = values,
                                .form = form,
                                .on_values = true,
                                .reuse = reuse});
  if (results.size() != 1) throw Error("expected one result from a mode");
  return std::move(results[0]);
}

}  // namespace

Ref<ViewNode> take_step(ViewNode& parent, const BoundOp& step) {
  Spec spec = parent.spec;
  step.op().view(step.attributes(), spec);
  return make_ref<ViewNode>(spec, parent, step);
}

Tensor replay(const BoundOp& step, const Tensor& value) {
  // A shared value is never written, so the copy form may reuse its operand's memory.
  const bool reapply = thread_state.reapply_views;
  return beneath(step, {&value, 1}, reapply ? Form::View : Form::Fresh, !reapply);
}

bool determines_base(const ViewNode& node) {
  return !node.parent || (inverse_of(node).op().has(kView) && determines_base(*node.parent));
}

Tensor fold_into(const Tensor& base, const ViewNode& node, Tensor value, bool reuse) {
  SmallVector<const ViewNode*, 8> path;  // From the node up to the base's child.
  SmallVector<BoundOp, 8> inverses;
  std::size_t old_needed = 0;  // Down to the parent of the deepest partial view.
  for (const ViewNode* at = &node; at->parent; at = at->parent.get()) {
    path.push_back(at);
    const bool scatters = !inverses.emplace_back(inverse_of(*at)).op().has(kView);
    if (scatters && old_needed == 0) old_needed = at->depth;
  }
  SmallVector<Tensor, 8> old{base};  // By depth.
  while (old.size() < old_needed) {
    old.push_back(replay(path[path.size() - old.size()]->step, old.back()));
  }
  for (std::size_t i = 0; i < path.size(); ++i) {
    const BoundOp& inverse = inverses[i];
    value = inverse.op().has(kView)
                ? replay(inverse, value)
                : beneath(inverse, Borrowed(old[path[i]->depth - 1], value), Form::Fresh, reuse);
  }
  return value;
}

}  // namespace limpid::detail::functional
