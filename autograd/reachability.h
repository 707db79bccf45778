// What eager mode's backward pass from each of several outputs would come to. A captured program is
// one node of autograd, and needs this to do no more and no less from any one of its outputs.
// Internal to the library.
#pragma once

#include <limpid/core/function_ref.h>
#include "autograd/node.h"

#include <span>
#include <vector>

namespace limpid::detail {

/// A node of which an output may have its history from only some of the inputs.
class SparseNode : public autograd::Node {
 public:
  using Node::Node;
  /// Which outputs have history from this input.
  virtual std::vector<bool> outputs_from(std::size_t input) const = 0;
};

/// The nodes that the edges lead to, each after all that it leads to.
std::vector<autograd::Node*> nodes_behind(std::span<const autograd::Edge> starts);

/// Whether a pass from one tensor would go on to the other, which is not the same.
bool leads_to(const Tensor& from, const Tensor& to);

/// For each start, in order, all the numbers below `count` that `marks` gives for a node behind it.
std::vector<std::vector<std::int32_t>> marks_behind(
    std::span<const autograd::Edge> starts, std::size_t count,
    FunctionRef<std::vector<std::int32_t>(const autograd::Node&)> marks);

}  // namespace limpid::detail
