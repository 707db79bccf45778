// Nodes that do more than give their results, in graphs that repeat part of another. Internal to
// the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// Whether its operator, or one in its subgraphs, has the trait kSideEffect.
bool has_side_effect(const Node& node);

/// The nodes that `Node::has_effect`, in order.
std::vector<const Node*> nodes_with_effects(const Graph& graph);

/// Erases each node whose results are unused, whatever else it does, in subgraphs too. This is for
/// a backward pass, since the forward one has already made the checks and had the side effects.
void remove_unused(Graph& graph);

/// The same, and throws if an operator with a side effect is left to run a second time.
void prepare_recomputation(Graph& graph);

}  // namespace limpid::ir
