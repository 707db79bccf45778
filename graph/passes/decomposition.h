// A node's decomposition as a graph, for a backend that lacks the node's operator.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// Has an input for each of the node's operands that is present, and an output for each of its
/// results. The operator must have a `decompose` rule.
Graph decomposition_of(const Node& node);

}  // namespace limpid::ir
