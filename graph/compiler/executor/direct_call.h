// A call of a compiled program that leaves nothing to write back: the executor writes the inputs in
// place, and its outputs are the function's results as they are. Internal to the library.
#pragma once

#include "graph/compiler/executor/executor.h"
#include "graph/program/program.h"

namespace limpid::exec {

/// Whether the plan allows a direct call, given the executor of its forward graph.
bool can_call_directly(const detail::Plan& plan, const Executor& executor);

/// For a frame that `bind` has accepted, with the capture's layouts, in a call that is not watched.
void call_directly(const detail::Plan& plan, const Executor& executor, const detail::Frame& frame,
                   Results& returned);

}  // namespace limpid::exec
