// What eager mode's backward pass from each of several outputs would come to. A captured program is
// one node of autograd, and needs this to do no more and no less from any one of its outputs.
// Internal to the library.
#pragma once

#include <limpid/autograd/node.h>
#include <limpid/core/function_ref.h>

#include <span>
#include <vector>

namespace limpid::detail {

/// The nodes that the edges lead to, each after all that it leads to.
std::vector<autograd::Node*> nodes_behind(std::span<const autograd::Edge> starts);

/// Whether a pass from one tensor would go on to the other, which is not the same.
bool leads_to(const Tensor& from, const Tensor& to);

/// For each start, in order, all the numbers below `count` that `marks` gives for a node behind it.
std::vector<std::vector<std::int32_t>> marks_behind(
    std::span<const autograd::Edge> starts, std::size_t count,
    FunctionRef<std::vector<std::int32_t>(const autograd::Node&)> marks);

}  // namespace limpid::detail
