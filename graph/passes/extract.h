// Copies part of a graph. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// By id.
using Marks = std::vector<bool>;

/// The roots, and the values and nodes that they are made from, as far back as `stops`.
Marks ancestors(const Graph& graph, Values roots, Values stops = {});

/// The pure graph that computes `outputs` from `inputs`, which may be any of the source's values.
/// The inputs keep their Meta tensors, unless others are given.
Graph extract(const Graph& source, Values inputs, Values outputs, Operands metas = {});

}  // namespace limpid::ir
