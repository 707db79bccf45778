// Calls the pure node of a branch or a loop, and gives its results their history. Internal to the
// library. The steps are arranged for the state's operands.
#pragma once

#include "graph/control_flow/state.h"

namespace limpid::detail {

/// Gives the branches' outputs.
std::vector<Tensor> call_cond(const Tensor& pred, const ControlState& state, Step if_true,
                              Step if_false);
/// The test gives a predicate and the state, and the body the state. Gives the last state.
std::vector<Tensor> call_while_loop(const ControlState& state, Step test, Step body);
/// The body gives the state and then rows. Gives the last state and then the stacked rows.
std::vector<Tensor> call_scan(const ControlState& state, Step body);

}  // namespace limpid::detail
