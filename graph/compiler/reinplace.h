// Reinplacing: turns a pure graph's operators back into in-place ones. Internal to the library.
//
// The result is valid only in its node order and for inputs laid out like their Meta tensors, so no
// other pass may follow. Its loops and branches update their state in place.
#pragma once

#include <limpid/graph/explanation.h>
#include <limpid/graph/graph.h>

#include <unordered_map>

namespace limpid::ir {

/// An output that is to end up in an input's memory.
struct Destination {
  std::size_t output, input;
};

struct Imperative {
  /// Replaces a control-flow node's subgraphs. The bodies have no outputs: their inputs are the
  /// node's operands, or rows of them, and then destinations for the results that are not state.
  struct Bodies {
    std::vector<Imperative> graphs;
    /// The node's results that are not state, in the order of those destinations. A `while_loop`
    /// has none, but its test has a destination for the predicate.
    std::vector<std::size_t> results;
  };

  Graph graph;
  std::unordered_map<const Node*, Bodies> bodies;
};

/// An output with a destination is written to that input. Without `overwrites`, only fresh copies
/// are otherwise written in place. Lists the remaining copies in `copies`.
Imperative reinplace(Graph graph, std::span<const Destination> destinations, bool overwrites,
                     Explanation& copies);

}  // namespace limpid::ir
