// The Autograd key. It runs only while gradients are on, and changes the autograd graph only after
// the call beneath it has succeeded.
#include "autograd/history.h"
#include "autograd/operator_node.h"
#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid::autograd {
namespace {

using detail::make_ref;

[[gnu::always_inline]] inline bool is_differentiated(const Call& call, std::size_t operand) {
  if (!needs_gradient(call.operands[operand])) return false;
  const Derivative* derivative = call.op->entry<Derivative>();
  return derivative == nullptr || !derivative->constants.has(in(operand));
}

bool any_is_differentiated(const Call& call) {
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    if (is_differentiated(call, i)) return true;
  }
  return false;
}

Edges edges_of(const Call& call) {
  Edges edges;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    edges.push_back(is_differentiated(call, i) ? history(call.operands[i]) : Edge());
  }
  return edges;
}

void record_results(OperatorNode& node, const Results& results) {
  for (const Tensor& result : results) {
    if (Edge edge = node.add_result(result)) set_history(result, std::move(edge));
  }
}

// As in PyTorch, only the elements that the operand shows get a gradient. A tangent must come from
// all.
Edge addressed_history(const Call& call) {
  const Tensor& source = call.operands[0];
  const bool from_base = saves_copies && base_of(source) != nullptr;
  return strided_view_history(from_base ? Tensor(source.impl()->base) : source,
                              detail::view_spec(call));
}

Results run_pure(const Call& call) {
  Results results = redispatch(call);
  if (!any_is_differentiated(call) || std::ranges::none_of(results, &Tensor::is_floating_point)) {
    return results;
  }
  if (call.op->has(kAddressesStorage)) {
    set_history(results[0], addressed_history(call));
  } else {
    record_results(*make_ref<OperatorNode>(call, edges_of(call)), results);
  }
  return results;
}

// In-place view operators such as `t_` change one tensor's geometry, and do not affect its base.
Results change_geometry(const Call& call) {
  if (!any_is_differentiated(call)) return redispatch(call);
  const Tensor& self = call.operands[0];
  require(!call.op->has(kGrows),
          "cannot resize a tensor that requires a gradient; detach it first");
  require_rewritable(self);
  require(!saves_copies || !(call.op->has(kAddressesStorage) || call.operands.size() > 1),
          "forward mode cannot follow a tensor that is pointed at other elements; make a new view");
  Edge edge;
  if (call.op->has(kAddressesStorage)) {
    edge = strided_view_history(self, detail::view_spec(call));
    redispatch(call);
  } else {
    const auto node = make_ref<OperatorNode>(call, edges_of(call));
    redispatch(call);
    edge = node->add_result(self);
  }
  set_history(self, std::move(edge));
  return {};
}

// Whether autograd must record a write to the tensor.
bool self_or_base_has_history(const Tensor& tensor) {
  const TensorState* base = base_of(tensor) != nullptr ? find_state(*base_of(tensor)) : nullptr;
  return needs_gradient(tensor) || (base != nullptr && base->history);
}

// The edge for the old value that a write replaces. It comes straight from the base, since the
// view's own may pass through an `as_strided` of a view that lacks some of its elements.
Edge old_view_value(const Call& call, std::size_t operand) {
  const Tensor& view = call.operands[operand];
  const Tensor base(view.impl()->base);
  // If `copy_` overwrites part of a base, the base's new node supplies the zero gradient there.
  if (operand == 0 && call.op->has(kIgnoresSelf) && view.numel() < base.numel()) return {};
  return strided_view_history(base, view.spec());
}

Results run_in_place(const Call& call) {
  const auto written = call.written();
  const bool recorded = any_is_differentiated(call);
  const Derivative* derivative = call.op->entry<Derivative>();
  bool tracked = recorded && call.op->writes_operands;  // It may have results of its own.
  for (const Tensor* tensor : written) {
    // A non-differentiable written operand, such as a running statistic, gets no `grad_fn`.
    const bool gains = recorded && tensor->is_floating_point() &&
                       !(call.op->writes_operands && derivative != nullptr &&
                         derivative->constants.has(in(tensor - call.operands.data())));
    if (!gains && !self_or_base_has_history(*tensor)) continue;
    require_rewritable(*tensor);
    tracked = true;
  }
  if (!tracked) return redispatch(call);

  Edges edges = edges_of(call);
  for (const Tensor* tensor : written) {
    const std::size_t operand = tensor - call.operands.data();
    if (edges[operand] && base_of(*tensor) != nullptr)
      edges[operand] = old_view_value(call, operand);
  }
  if (std::ranges::none_of(edges, &Edge::operator bool)) {
    Results results = redispatch(call);
    for (const Tensor* tensor : written) rewrite_history(*tensor, {});
    return results;
  }
  const auto node = make_ref<OperatorNode>(call, std::move(edges));
  Results results = redispatch(call);
  record_results(*node, results);
  for (const Tensor* tensor : written) rewrite_history(*tensor, node->add_result(*tensor));
  return results;
}

Results run(const Call& call) {
  if (call.form == Form::InPlace) {
    return call.op->has(kView) ? change_geometry(call) : run_in_place(call);
  }
  if (call.form != Form::Out) return run_pure(call);
  require(!call.out->is_floating_point() ||
              !(any_is_differentiated(call) || self_or_base_has_history(*call.out)),
          "cannot record gradients through `out`; use the plain form and copy_, or NoGradGuard");
  return redispatch(call);
}

}  // namespace

void install_handler() { detail::set_handler(Key::Autograd, {run}); }

}  // namespace limpid::autograd
