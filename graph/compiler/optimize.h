// The passes that prepare a pure graph for the executor or a backend, as CompileOptions ask.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "graph/compiler/reinplace.h"

namespace limpid::detail {

/// For the built-in executor, which writes the outputs with destinations to those inputs.
void optimize(Graph& graph, std::span<const ir::Destination> destinations,
              const CompileOptions& options);

/// For `options.backend`. The graph must outlive the result, which validates the backend's outputs.
/// Each output either aliases an input or belongs to the caller.
std::function<void(Operands inputs, Results& outputs)> hand_to_backend(
    Graph& graph, const CompileOptions& options);

}  // namespace limpid::detail
