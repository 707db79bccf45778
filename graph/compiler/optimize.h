// The passes that make a pure graph ready for what runs it, as CompileOptions ask.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "graph/compiler/reinplace.h"

namespace limpid::detail {

/// For the built-in executor, which writes the outputs with destinations to those inputs.
void optimize(Graph& graph, std::span<const ir::Destination> destinations,
              const CompileOptions& options);

/// For `options.backend`. The graph must outlive the result, which checks what the backend gives.
/// Each output is an alias of an input, or else the caller's to keep.
std::function<void(Operands inputs, Results& outputs)> hand_to_backend(
    Graph& graph, const CompileOptions& options);

}  // namespace limpid::detail
