// A partitioner only chooses the values to save. The backward graph is then whatever the gradients
// need beyond those, and the forward graph whatever its outputs and those need.
#include <limpid/graph/partition.h>

#include <limpid/ops/copies.h>
#include "graph/passes/effects.h"
#include "graph/passes/extract.h"
#include "graph/passes/min_cut.h"
#include "graph/passes/storages.h"

namespace limpid {

using namespace ir;

namespace {

// All side effects belong to the forward pass, and so do checks that no output needs.
std::vector<const Node*> forward_effects(const Graph& graph) {
  const Marks needed = ancestors(graph, graph.outputs());
  std::vector<const Node*> nodes = nodes_with_effects(graph);
  std::erase_if(nodes,
                [&](const Node* node) { return needed[node->id()] && !has_side_effect(*node); });
  return nodes;
}

class Sides {
 public:
  explicit Sides(const JointGraph& joint)
      : graph(joint.graph),
        inputs(graph.inputs().first(joint.forward_inputs)),
        tangents(graph.inputs().subspan(joint.forward_inputs)),
        outputs(graph.outputs().first(joint.forward_outputs)),
        gradients(graph.outputs().subspan(joint.forward_outputs)),
        effects(forward_effects(graph)),
        forward(ancestors(graph, outputs, {}, effects)) {
    for (const Value* input : inputs) {
      if (!joint.lasting[input->index()]) fleeting.insert(storage_of(input));
    }
  }

  Partition split(const Marks& wanted) const {
    std::vector<Value*> saved;
    const auto consider = [&](Values values) {
      for (Value* value : values) {
        if (wanted[value->id()]) saved.push_back(value);
      }
    };
    consider(inputs);
    for (const Node* node : graph.nodes()) consider(node->results());
    const Marks needed = ancestors(graph, gradients, saved);
    std::erase_if(saved, [&](const Value* value) { return !needed[value->id()]; });

    std::vector<Value*> results(outputs.begin(), outputs.end());
    results.insert(results.end(), saved.begin(), saved.end());
    Graph first = extract(graph, inputs, results, {}, effects);
    std::vector<Tensor> metas;
    for (std::size_t slot = outputs.size(); slot < results.size(); ++slot) {
      if (fleeting.contains(storage_of(results[slot]))) {
        first.set_output(slot, first.add(ops::Clone{}, {first.outputs()[slot]})->result());
      }
      metas.push_back(first.outputs()[slot]->meta());
    }
    for (Value* tangent : tangents) metas.push_back(saved.emplace_back(tangent)->meta());
    return {std::move(first), extract(graph, saved, gradients, metas)};
  }

  const Graph& graph;
  Values inputs, tangents, outputs, gradients;
  std::vector<const Node*> effects;
  Marks forward;
  /// The inputs' storages that may be overwritten before the backward pass.
  StorageSet fleeting;
};

bool is_cheap(const Node& node) {
  return !node.op().has(kRandom | kExpensive | kHigherOrder | kSideEffect);
}

}  // namespace

Partition save_everything(const JointGraph& joint) {
  const Sides sides(joint);
  Marks wanted(joint.graph.id_limit());
  for (const Value* input : sides.inputs) wanted[input->id()] = true;
  for (const Node* node : joint.graph.nodes()) {
    for (const Value* result : node->results()) wanted[result->id()] = sides.forward[node->id()];
  }
  return sides.split(wanted);
}

// Flow enters at values that cannot be recomputed, and leaves at nodes that depend on a tangent. A
// value is an edge whose capacity is the cost of saving it.
Partition min_cut(const JointGraph& joint) {
  const Sides sides(joint);
  const Marks needed = ancestors(joint.graph, sides.gradients);
  Marks has_tangent(joint.graph.id_limit());
  for (const Value* tangent : sides.tangents) has_tangent[tangent->id()] = true;

  Cut cut(joint.graph.id_limit());
  const auto price = [&](const Value* value) {
    const bool copied = sides.fleeting.contains(storage_of(value));
    const bool is_view = value->producer() != nullptr && value->producer()->form() == Form::View;
    if (is_view && !copied) return Cut::kUnbounded;  // It would keep its whole base alive.
    // Ties go to fewer values, and to those that the forward pass computes anyway.
    const bool is_extra = value->producer() != nullptr && !sides.forward[value->producer()->id()];
    return (is_extra ? 3 : 2) + (value->is_input() && !copied ? 0 : 2 * bytes_of(value));
  };
  const auto drain = [&](Values values) {
    for (const Value* value : values) {
      if (value != nullptr && !has_tangent[value->id()]) cut.drain(value->id());
    }
  };
  for (const Value* input : sides.inputs) {
    cut.add(input->id(), price(input));
    cut.feed(input->id());
  }
  for (const Node* node : joint.graph.nodes()) {
    if (!needed[node->id()]) continue;
    if (std::ranges::any_of(node->operands(), [&](const Value* operand) {
          return operand != nullptr && has_tangent[operand->id()];
        })) {
      drain(node->operands());
      for (const Value* result : node->results()) has_tangent[result->id()] = true;
      continue;
    }
    for (const Value* result : node->results()) {
      cut.add(result->id(), price(result));
      if (sides.forward[node->id()] && !is_cheap(*node)) cut.feed(result->id());
      for (const Value* operand : node->operands()) {
        if (operand != nullptr) cut.connect(operand->id(), result->id());
      }
    }
  }
  drain(sides.gradients);
  return sides.split(cut.solve());
}

}  // namespace limpid
