// The kinds of step. Internal to the library.
#pragma once

#include "graph/compiler/fusion.h"
#include "graph/compiler/schedule.h"

namespace limpid::exec {

/// Calls the node's kernel on the run's tensors from `first` on: the operands, then the results.
std::unique_ptr<Step> kernel_step(const ir::Node& node, std::size_t first, std::size_t results);

std::unique_ptr<Step> copy_step(const Place& to, const Place& from);

/// For the copy of a view whose attributes change.
std::unique_ptr<Step> view_copy_step(const ir::Node& node, const Place& to, const Place& from);
std::unique_ptr<Step> fused_step(FusedLoop loop);

/// The places are the operands', then those of the results that are not state. Its bodies are those
/// of the run from index `first_body` on.
std::unique_ptr<Step> control_step(const ir::Node& node, std::vector<Place> places,
                                   std::size_t first_body);

}  // namespace limpid::exec
