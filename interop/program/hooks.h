// A hook is C++ code, which no file can hold. Internal to the library.
#pragma once

#include "graph/program/program.h"

namespace limpid::detail {

/// Refuses a program that would give other gradients without the hooks on the tensors that it
/// closes over. Those that the function's own backward pass ran are in the graph, and not lost.
void require_no_lost_hooks(const Program& program);

}  // namespace limpid::detail
