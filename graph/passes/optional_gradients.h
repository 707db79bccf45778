// Works out which gradients eager mode would leave undefined. Internal to the library.
//
// A captured branch or loop has a gradient for each tensor that it might use, which is zeros if
// this run did not use it. An optimiser treats zeros and an undefined gradient differently, so such
// zeros pass through an `optional_gradient` node. These passes propagate and then erase those
// nodes.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

/// Adds zeros that stand for a gradient which eager mode does not have.
ir::Value* add_missing_gradient(Graph& graph, const Spec& spec, ir::Node* before = nullptr);

/// For a graph that ran a backward pass of its own. Leaves a `required` node, with its condition,
/// wherever the gradient may be missing.
void check_required_gradients(Graph& graph);

/// For a backward graph whose last `tangents` inputs are gradients. If any output may be missing,
/// adds an output for each: a bool that says whether it exists, or none if it always does.
void flag_optional_gradients(Graph& graph, std::size_t tangents);

}  // namespace limpid
