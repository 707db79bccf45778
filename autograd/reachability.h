// Which nodes an eager backward pass from each of several outputs would reach. A captured program
// is a single autograd node, and uses this to match eager mode for a pass from any one output.
// Internal to the library.
#pragma once

#include <limpid/core/function_ref.h>
#include "autograd/node.h"

#include <span>
#include <vector>

namespace limpid::detail {

/// A node whose outputs may each depend on only some of its inputs.
class SparseNode : public autograd::Node {
 public:
  using Node::Node;
  /// Which outputs depend on this input.
  virtual std::vector<bool> outputs_from(std::size_t input) const = 0;
};

/// The nodes reachable from the edges, each listed after all the nodes that it points to.
std::vector<autograd::Node*> nodes_behind(std::span<const autograd::Edge> starts);

/// Whether a backward pass from one tensor reaches the other, which must be a different tensor.
bool leads_to(const Tensor& from, const Tensor& to);

/// For each start, the sorted union of `marks`, all below `count`, over the nodes it reaches.
std::vector<std::vector<std::int32_t>> marks_behind(
    std::span<const autograd::Edge> starts, std::size_t count,
    FunctionRef<std::vector<std::int32_t>(const autograd::Node&)> marks);

}  // namespace limpid::detail
