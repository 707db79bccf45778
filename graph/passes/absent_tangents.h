// Prunes a backward graph for one pass through it. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

/// Removes the tangents that are not `present` from a graph that is linear in its last inputs, as a
/// backward graph is. As in autograd, what depends only on absent tangents is not computed, and
/// such an output becomes empty; elsewhere they count as zeros.
void drop_absent_tangents(Graph& graph, const std::vector<bool>& present);

}  // namespace limpid
