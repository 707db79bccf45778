// Copies part of a graph. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// By id.
using Marks = std::vector<bool>;

using NodeList = std::span<const Node* const>;

/// The roots and the `kept` nodes, and all that they are made from, as far back as `stops`.
Marks ancestors(const Graph& graph, Values roots, Values stops = {}, NodeList kept = {});

/// The pure graph that computes `outputs` from `inputs`, which may be any of the source's values.
/// The inputs keep their Meta tensors, unless others are given. It has the `kept` nodes too.
Graph extract(const Graph& source, Values inputs, Values outputs, Operands metas = {},
              NodeList kept = {});

}  // namespace limpid::ir
