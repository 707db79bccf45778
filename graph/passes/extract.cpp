#include "graph/passes/extract.h"

namespace limpid::ir {

Marks ancestors(const Graph& graph, Values roots, Values stops, NodeList kept) {
  Marks reached(graph.id_limit()), is_stop(graph.id_limit());
  for (const Value* stop : stops) is_stop[stop->id()] = true;
  const auto reach = [&](Values values) {
    for (const Value* value : values) {
      if (value == nullptr) continue;
      reached[value->id()] = true;
      if (value->producer() != nullptr && !is_stop[value->id()]) {
        reached[value->producer()->id()] = true;
      }
    }
  };
  reach(roots);
  for (const Node* node : kept) reached[node->id()] = true;
  for (const Node* node = graph.last(); node != nullptr; node = node->previous()) {
    if (reached[node->id()]) reach(node->operands());
  }
  return reached;
}

Graph extract(const Graph& source, Values inputs, Values outputs, Operands metas, NodeList kept) {
  Graph graph;
  std::vector<Value*> copies(source.id_limit());
  for (const Value* input : inputs) {
    copies[input->id()] =
        graph.add_input(metas.empty() ? input->meta() : metas[graph.inputs().size()],
                        input->is_input() ? source.input_name(input->index()) : "");
  }
  const auto copy_of = [&](const Value* value) -> Value* {
    if (value == nullptr) return nullptr;
    Value*& copy = copies[value->id()];
    if (copy == nullptr) copy = graph.add_constant(value->constant());
    return copy;
  };
  const Marks needed = ancestors(source, outputs, inputs, kept);
  std::vector<Value*> operands;
  for (const Node* node : source.nodes()) {
    if (!needed[node->id()]) continue;
    operands.clear();
    for (const Value* operand : node->operands()) operands.push_back(copy_of(operand));
    for (Value* result : graph.insert_like(*node, operands)->results()) {
      Value*& copy = copies[node->result(result->index())->id()];
      if (copy == nullptr) copy = result;
    }
  }
  for (const Value* output : outputs) graph.add_output(copy_of(output));
  return graph;
}

}  // namespace limpid::ir
