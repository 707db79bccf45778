// Graph passes. Each keeps the input and output slots, updates the Meta tensors, recurses into
// subgraphs, and takes roughly linear time. None makes two distinct outputs, or an output and an
// input, share a storage.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

using Pass = std::function<void(Graph&)>;

/// Runs the pass and updates the Meta tensors. LIMPID_LOGS=graph prints the graph before and after.
/// The verifier then runs in a debug build, or if LIMPID_VERIFY is set.
void run_pass(std::string_view name, const Pass& pass, Graph& graph);

/// Applies a pass to a copy of each node's subgraphs, and replaces them with the copies.
void rewrite_subgraphs(Graph& graph, const Pass& pass);

/// Erases the nodes that no output and no write depends on, and unused constants.
void remove_dead_code(Graph& graph);

/// Merges nodes that make the same call on the same values, unless that would keep a large
/// result alive for long. The graph must be pure.
void merge_common_subexpressions(Graph& graph);

/// Replaces values that depend on no input with constants, unless that would take much memory.
void fold_constants(Graph& graph);

/// Replaces each call that is not `supported` by simpler ones that are, down to the primitives. A
/// call stays as it is if that cannot be done for all of it. The graph must be pure. The views that
/// this adds are in their copy form.
void decompose(Graph& graph, const std::function<bool(const Call&)>& supported);

/// A graph with the same slots, which calls one subgraph for each number that `partition_of` gives.
/// Throws if partitions depend on each other in a cycle, and names it.
Graph split_graph(const Graph& graph, const std::function<int64_t(const ir::Node&)>& partition_of);

/// Wraps each run of nodes whose grad mode differs from `surrounding` in a `with_grad_mode` node,
/// and inlines any such node whose mode matches its surroundings.
void group_grad_modes(Graph& graph, bool surrounding);

/// Replaces each `call` and `with_grad_mode` node by its subgraph's nodes.
void inline_calls(Graph& graph);

}  // namespace limpid
