// Prunes a backward graph for one pass through it. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

/// For a graph that is linear in its last inputs, as a backward pass is in its tangents: takes
/// those that are not `present` as absent. As in autograd, what depends on absent tangents alone is
/// not computed, and an output that does becomes empty; elsewhere they count as zeros.
void drop_absent_tangents(Graph& graph, const std::vector<bool>& present);

}  // namespace limpid
