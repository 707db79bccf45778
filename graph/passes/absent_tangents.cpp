#include "graph/passes/absent_tangents.h"
#include <limpid/graph/passes.h>
#include <limpid/ops/pointwise.h>
#include "core/check.h"
#include "graph/passes/effects.h"
#include "graph/passes/optional_gradients.h"
#include "ops/creation/factories.h"

namespace limpid {

using namespace ir;

namespace {

/// The order matters: a node's results get the maximum over its operands.
enum class Flow : std::uint8_t { Primal, Absent, Present };

// In `sum + absent`, as the engine adds up gradients: the sum, if it has the result's shape.
Value* other_term(const Node& node, const std::vector<Flow>& flows) {
  const auto* add = node.as<ops::Add>();
  if (add == nullptr || add->alpha.to<double>() != 1) return nullptr;
  for (const int absent : {0, 1}) {
    Value* other = node.operand(1 - absent);
    if (flows[node.operand(absent)->id()] == Flow::Absent &&
        other->spec().sizes == node.result()->spec().sizes &&
        other->spec().dtype == node.result()->spec().dtype) {
      return other;
    }
  }
  return nullptr;
}

}  // namespace

void drop_absent_tangents(Graph& graph, const std::vector<bool>& present) {
  if (present.size() > graph.inputs().size()) {
    throw Error("drop_absent_tangents", text("expected at most {} tangents, got {}",
                                             graph.inputs().size(), present.size()));
  }
  std::vector<Flow> flows(graph.id_limit(), Flow::Primal);
  for (std::size_t i = 0; const Value* tangent : graph.inputs().last(present.size())) {
    flows[tangent->id()] = present[i++] ? Flow::Present : Flow::Absent;
  }
  const auto flow_of = [&](const Value* value) {
    return value != nullptr ? flows[value->id()] : Flow::Primal;
  };
  for (Node* node : graph.nodes()) {
    Flow flow = Flow::Primal;
    for (const Value* operand : node->operands()) flow = std::max(flow, flow_of(operand));
    for (const Value* result : node->results()) flows[result->id()] = flow;
    if (flow != Flow::Present) continue;
    if (Value* term = other_term(*node, flows)) {
      graph.replace_uses(node->result(), term);
      continue;
    }
    for (std::size_t i = 0; i < node->operands().size(); ++i) {
      if (flow_of(node->operand(i)) != Flow::Absent) continue;
      const Spec& spec = node->operand(i)->spec();
      // A branch or a loop may have results that depend on this operand alone.
      graph.set_operand(node, i,
                        node->op().has(kHigherOrder)
                            ? add_missing_gradient(graph, spec, node)
                            : graph.add(ops::Full{spec.sizes, 0, spec.dtype}, {}, node)->result());
    }
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    if (flow_of(graph.outputs()[i]) == Flow::Absent) graph.set_output(i, nullptr);
  }
  remove_unused(graph);
}

}  // namespace limpid
