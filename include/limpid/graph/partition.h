// Partitions a joint graph into a forward and a backward graph.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid {

/// A pure graph that takes the forward pass's inputs, then a tangent for each differentiable
/// result, and gives the forward pass's outputs, then the gradients. Any output may be empty.
struct JointGraph {
  Graph graph;
  std::size_t forward_inputs = 0;
  std::size_t forward_outputs = 0;
  /// For each forward input, whether it can be saved without a copy. The others must be copied,
  /// since the write-back or the caller may overwrite them.
  std::vector<bool> lasting;
};

/// `forward` gives the forward outputs, then the values to save. `backward` takes those, then the
/// tangents, and gives the gradients.
struct Partition {
  Graph forward;
  Graph backward;
};

using Partitioner = std::function<Partition(const JointGraph&)>;

/// Saves the fewest bytes, and recomputes what is cheap: never a random or expensive operator.
Partition min_cut(const JointGraph& joint);

/// Saves every value of the forward pass that the backward one reads.
Partition save_everything(const JointGraph& joint);

}  // namespace limpid
