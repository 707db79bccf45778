// Runs a graph at other sizes than its own. Internal to the library.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/graph.h>

namespace limpid::ir {

/// What a run uses in place of the graph's own numbers.
struct Variation {
  /// In the order of the graph's constants.
  Operands constants;
  /// May change a node's call before it is made.
  detail::FunctionRef<void(const Node& node, Call& call)> adjust;
};

/// As `Graph::run`. With a variation, only the operators check the inputs' sizes.
std::vector<Tensor> run(const Graph& graph, std::vector<Tensor> inputs, const Variation* variation);

}  // namespace limpid::ir
