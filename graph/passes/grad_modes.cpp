// Makes the nodes that stand for regions in another grad mode, and inlines regions and calls.
#include <limpid/graph/passes.h>
#include "graph/ir/call_ops.h"

namespace limpid {

using namespace ir;

namespace {

void inline_call(Graph& graph, Node* call, const Graph& body) {
  const std::vector<Value*> results = graph.splice(body, call->operands(), call);
  for (Value* result : call->results()) graph.replace_uses(result, results[result->index()]);
  graph.erase(call);
}

}  // namespace

void group_grad_modes(Graph& graph, bool surrounding) {
  bool differs = false;
  for (Node* node : graph.nodes()) {
    const auto* region = node->as<ops::WithGradMode>();
    if (region != nullptr && region->enabled == surrounding) {
      inline_call(graph, node, *region->body);
    } else {
      differs |= node->grad_enabled != surrounding;
    }
  }
  graph.update_meta();
  if (!differs) return;

  int64_t run = 0;
  graph = split_graph(graph, [&](const Node& node) {
    return run += node.previous() != nullptr && node.previous()->grad_enabled != node.grad_enabled;
  });
  for (Node* node : graph.nodes()) {
    const Subgraph body = node->as<ops::CallGraph>()->body;
    if (node->grad_enabled == surrounding) {
      inline_call(graph, node, *body);
    } else {
      graph.set_call(node, ops::WithGradMode{!surrounding, body}, Form::Fresh);
      node->grad_enabled = surrounding;
    }
  }
  graph.update_meta();
}

void inline_calls(Graph& graph) {
  rewrite_subgraphs(graph, inline_calls);
  for (Node* node : graph.nodes()) {
    if (node->as<ops::CallGraph>() != nullptr || node->as<ops::WithGradMode>() != nullptr) {
      inline_call(graph, node, *node->subgraphs().front());
    }
  }
  graph.update_meta();
}

}  // namespace limpid
