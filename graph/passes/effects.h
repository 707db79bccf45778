// Handles nodes with effects in graphs that recompute part of another. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// Whether its operator, or one in its subgraphs, has the trait kSideEffect.
bool has_side_effect(const Node& node);

/// The nodes for which `Node::has_effect` is true, in order.
std::vector<const Node*> nodes_with_effects(const Graph& graph);

/// Erases each node whose results are unused, even one with effects, in subgraphs too. This is for
/// a backward pass, since the forward one has already run the checks and the side effects.
void remove_unused(Graph& graph);

/// The same, and throws if an operator with a side effect is left to run a second time.
void prepare_recomputation(Graph& graph);

}  // namespace limpid::ir
