// A partitioner only chooses the values to save. The backward graph is then whatever the gradients
// need beyond those, and the forward graph whatever its outputs and those need.
#include <limpid/graph/partition.h>

#include <limpid/dispatch/ops/copies.h>
#include <limpid/graph/passes/cut.h>
#include <limpid/graph/passes/storages.h>

namespace limpid {

using namespace ir;

namespace {

using Marks = std::vector<bool>;  // By id.

// Marks the roots, and the values and nodes that they are made from, as far back as `stops`.
Marks ancestors(const Graph& graph, Values roots, const Marks& stops) {
  Marks reached(graph.id_limit());
  const auto reach = [&](Values values) {
    for (const Value* value : values) {
      if (value == nullptr) continue;
      reached[value->id()] = true;
      if (value->producer() != nullptr && !stops[value->id()]) {
        reached[value->producer()->id()] = true;
      }
    }
  };
  reach(roots);
  for (const Node* node = graph.last(); node != nullptr; node = node->previous()) {
    if (reached[node->id()]) reach(node->operands());
  }
  return reached;
}

/// Copies part of a graph into another.
class Extract {
 public:
  explicit Extract(const Graph& source) : source_(source), copies_(source.id_limit()) {}

  void add_input(const Value* value, const Tensor& meta) {
    const std::string name = value->is_input() ? source_.input_name(value->index()) : "";
    copies_[value->id()] = graph.add_input(meta, name);
  }

  void add_outputs(Values outputs, const Marks& given) {
    const Marks needed = ancestors(source_, outputs, given);
    std::vector<Value*> operands;
    for (const Node* node : source_.nodes()) {
      if (!needed[node->id()]) continue;
      operands.clear();
      for (const Value* operand : node->operands()) operands.push_back(copy_of(operand));
      const Node* copy = graph.insert_like(*node, operands);
      for (const Value* result : node->results()) {
        if (!given[result->id()]) copies_[result->id()] = copy->result(result->index());
      }
    }
    for (const Value* output : outputs) graph.add_output(copy_of(output));
  }

  Graph graph;

 private:
  Value* copy_of(const Value* value) {
    if (value == nullptr) return nullptr;
    Value*& copy = copies_[value->id()];
    if (copy == nullptr) copy = graph.add_constant(value->constant());
    return copy;
  }

  const Graph& source_;
  std::vector<Value*> copies_;
};

class Sides {
 public:
  explicit Sides(const JointGraph& joint)
      : graph(joint.graph),
        inputs(graph.inputs().first(joint.forward_inputs)),
        tangents(graph.inputs().subspan(joint.forward_inputs)),
        outputs(graph.outputs().first(joint.forward_outputs)),
        gradients(graph.outputs().subspan(joint.forward_outputs)),
        none(graph.id_limit()),
        forward(ancestors(graph, outputs, none)) {
    for (const Value* input : inputs) {
      if (!joint.lasting[input->index()]) fleeting.insert(storage_of(input));
    }
  }

  Partition split(const Marks& wanted) const {
    const Marks needed = ancestors(graph, gradients, wanted);
    std::vector<Value*> saved;
    const auto consider = [&](Values values) {
      for (Value* value : values) {
        if (wanted[value->id()] && needed[value->id()]) saved.push_back(value);
      }
    };
    consider(inputs);
    for (const Node* node : graph.nodes()) consider(node->results());

    Extract first(graph), second(graph);
    for (const Value* input : inputs) first.add_input(input, input->meta());
    std::vector<Value*> results(outputs.begin(), outputs.end());
    results.insert(results.end(), saved.begin(), saved.end());
    first.add_outputs(results, none);
    for (std::size_t slot = outputs.size(); const Value* value : saved) {
      Value* kept = first.graph.outputs()[slot];
      if (fleeting.contains(storage_of(value))) {
        kept = first.graph.add(ops::Clone{}, {kept})->result();
      }
      first.graph.set_output(slot++, kept);
      second.add_input(value, kept->meta());
    }
    for (const Value* tangent : tangents) second.add_input(tangent, tangent->meta());
    second.add_outputs(gradients, wanted);
    return {std::move(first.graph), std::move(second.graph)};
  }

  const Graph& graph;
  Values inputs, tangents, outputs, gradients;
  Marks none, forward;
  /// The inputs' storages that may be overwritten before the backward pass.
  StorageSet fleeting;
};

// What costs about as much to compute as to read. Only what the forward pass needs anyway is barred
// from the backward one.
bool is_cheap(const Node& node) {
  return !node.op().has(kRandom | kExpensive | kHigherOrder) &&
         (node.op().has(kPointwise | kView) || node.operands().empty());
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

// Flow enters at what only the forward pass can make, and leaves where a tangent joins in. A value
// is an edge whose capacity is the price of saving it.
Partition min_cut(const JointGraph& joint) {
  const Sides sides(joint);
  const Marks needed = ancestors(joint.graph, sides.gradients, sides.none);
  Marks has_tangent(joint.graph.id_limit());
  for (const Value* tangent : sides.tangents) has_tangent[tangent->id()] = true;

  Cut cut(joint.graph.id_limit());
  const auto price = [&](const Value* value) {
    const bool copied = sides.fleeting.contains(storage_of(value));
    const bool is_view = value->producer() != nullptr && value->producer()->form() == Form::View;
    // A view keeps its whole base alive. The ones make fewer values win a tie.
    if (is_view && !copied) return Cut::kUnbounded;
    return 1 + (value->is_input() && !copied ? 0 : bytes_of(value));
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
