#include "graph/passes/effects.h"

#include <limpid/graph/passes.h>
#include "core/check.h"
#include "graph/passes/storages.h"

namespace limpid::ir {
namespace {

const Node* first_side_effect(const Graph& graph) {
  for (const Node* node : graph.nodes()) {
    if (node->op().has(kSideEffect)) return node;
    for (const Subgraph& subgraph : node->subgraphs()) {
      if (const Node* found = first_side_effect(*subgraph)) return found;
    }
  }
  return nullptr;
}

}  // namespace

bool has_side_effect(const Node& node) {
  return node.op().has(kSideEffect) ||
         std::ranges::any_of(node.subgraphs(), [](const Subgraph& subgraph) {
           return first_side_effect(*subgraph) != nullptr;
         });
}

std::vector<const Node*> nodes_with_effects(const Graph& graph) {
  std::vector<const Node*> nodes;
  for (const Node* node : graph.nodes()) {
    if (node->has_effect()) nodes.push_back(node);
  }
  return nodes;
}

void remove_unused(Graph& graph) {
  for (Node *node = graph.last(), *previous = nullptr; node != nullptr; node = previous) {
    previous = node->previous();
    if (is_unused(*node)) graph.erase(node);
  }
  graph.erase_unused_constants();
  rewrite_subgraphs(graph, remove_unused);
}

void prepare_recomputation(Graph& graph) {
  remove_unused(graph);
  if (const Node* node = first_side_effect(graph)) {
    fail(
        "the backward pass of a captured branch or loop would run {} again, which has a side "
        "effect; use a C++ loop, or call it outside",
        node->name());
  }
}

}  // namespace limpid::ir
