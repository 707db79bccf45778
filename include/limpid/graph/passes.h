// Rewrites of a graph. Each leaves its slots as they are and its Meta tensors up to date, goes on
// into subgraphs, and takes time about in proportion to the graph. None makes two distinct outputs,
// or an output and an input, share a storage.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

using Pass = std::function<void(Graph&)>;

/// Runs the pass and updates the Meta tensors. LIMPID_LOGS=graph prints the graph before and after.
/// The verifier follows in a debug build, or if LIMPID_VERIFY is set.
void run_pass(std::string_view name, const Pass& pass, Graph& graph);

/// Applies a pass to copies of each node's subgraphs, which then take their places.
void rewrite_subgraphs(Graph& graph, const Pass& pass);

/// Erases the nodes that no output and no write depends on, and unused constants.
void remove_dead_code(Graph& graph);

/// Lets one node stand for those that make the same call on the same values. For a pure graph.
void merge_common_subexpressions(Graph& graph);

/// Replaces what depends on no input by constants, unless that would take much memory.
void fold_constants(Graph& graph);

/// A graph with the same slots, which calls one subgraph for each number that `partition_of` gives.
/// Throws if partitions depend on each other in a cycle, and names it.
Graph split_graph(const Graph& graph, const std::function<int64_t(const ir::Node&)>& partition_of);

/// Turns each run of nodes that was captured in the other grad mode than `surrounding` into a
/// `with_grad_mode` node, and inlines any such node that matches its surroundings.
void group_grad_modes(Graph& graph, bool surrounding);

/// Replaces each `call` and `with_grad_mode` node by its subgraph's nodes.
void inline_calls(Graph& graph);

}  // namespace limpid
