// Calls the pure node of a branch or a loop, and gives its results their history. Internal to the
// library. The bodies are arranged for the state's operands.
#pragma once

#include "graph/control_flow/state.h"

namespace limpid::detail {

/// Gives the branches' outputs.
std::vector<Tensor> call_cond(const Tensor& pred, const ControlState& state, BodyGraphs if_true,
                              BodyGraphs if_false);
/// The test gives a predicate and the state, and the body the state. Gives the last state.
std::vector<Tensor> call_while_loop(const ControlState& state, BodyGraphs test, BodyGraphs body);
/// The body gives the state and then rows. Gives the last state and then the stacked rows.
std::vector<Tensor> call_scan(const ControlState& state, BodyGraphs body);

}  // namespace limpid::detail
