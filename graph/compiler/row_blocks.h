// Fuses reductions and norms with their neighbours. Internal to the library.
//
// A run of operators that each treat the rows of large tensors apart becomes a loop over blocks of
// rows, so what they pass to each other stays in the cache:
//
//   softmax(x * 2 + mask, -1)   becomes   for (block : x) softmax(block * 2 + mask, -1)
#pragma once

#include "graph/compiler/reinplace.h"

namespace limpid::ir {

/// For a pure graph. Leaves alone what may be computed in an input's memory.
void run_in_row_blocks(Graph& graph, std::span<const Destination> destinations);

}  // namespace limpid::ir
