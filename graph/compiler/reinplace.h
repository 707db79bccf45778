// Puts the writes back into a pure graph. Internal to the library.
//
// The result holds only in its nodes' order and for inputs laid out as their Meta tensors say, so
// no other pass may follow. A loop or a branch in it works in place on its state.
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
  /// What takes the place of a control-flow node's subgraphs. They have no outputs: their inputs
  /// are the node's operands, or rows of them, and then the places for what is no state.
  struct Bodies {
    std::vector<Imperative> graphs;
    /// The node's results that are no state, in the order of those places. A `while_loop` has none,
    /// but its test has a place for the predicate.
    std::vector<std::size_t> results;
  };

  Graph graph;
  std::unordered_map<const Node*, Bodies> bodies;
};

/// An output with a destination becomes that input. Unless `overwrites`, nothing else is written in
/// place but fresh copies. Notes the copies that remain.
Imperative reinplace(Graph graph, std::span<const Destination> destinations, bool overwrites,
                     Explanation& copies);

}  // namespace limpid::ir
