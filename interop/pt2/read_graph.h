// Reads a graph of a .pt2 file. Internal to the library.
#pragma once

#include "interop/pt2/json.h"
#include "interop/pt2/model.h"

namespace limpid::pt2 {

/// If limpid lacks any of its operators, or of its subgraphs', one Error lists them all.
Body read_graph(const Json& graph);

/// A literal, such as `{"as_int": 1}`.
Argument read_constant(const Json& argument);

}  // namespace limpid::pt2
