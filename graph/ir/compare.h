// Compares calls and graphs by their structure. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// Whether the nodes make the same call, operands aside. Subgraphs are compared as graphs.
bool same_call(const Node& a, const Node& b);
/// Equal for nodes that make the same call.
std::size_t hash_call(const Node& node);
std::size_t hash_attributes(const BoundOp& op);

/// Where the graphs first differ, such as "at add.Scalar"; empty if they make the same calls in the
/// same order on the same inputs and constants. Names and labels do not count.
std::string first_difference(const Graph& a, const Graph& b);

}  // namespace limpid::ir
