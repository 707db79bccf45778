// A node's decomposition as a graph, for a backend that lacks the node's operator.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// Has an input for each of the node's operands that is present, and an output for each of its
/// results. The operator must have a `decompose` rule.
/// With `for_any_numbers`, that of a pointwise operator takes no shortcut for an alpha of 1 or
/// such.
Graph decomposition_of(const Node& node, bool for_any_numbers = false);

}  // namespace limpid::ir
