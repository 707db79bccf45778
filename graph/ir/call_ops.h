// The operators that just call a subgraph, on their operands in order. The subgraph is pure. To the
// graph around it the results are fresh and contiguous, but an interpreter may pass on aliases.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ops {

/// What `split_graph` makes of a partition.
struct CallGraph {
  static constexpr auto schema = "call(graph body, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  Subgraph body;
  Specs shape(Operands in) const;
};

/// A region that the program ran with gradients switched on or off.
struct WithGradMode {
  static constexpr auto schema =
      "with_grad_mode(bool enabled, graph body, Tensor[] operands) -> Tensor[]";
  static constexpr Traits traits = kHigherOrder;
  bool enabled;
  Subgraph body;
  Specs shape(Operands in) const;
};

/// Contiguous results for the outputs of `body`, which must take tensors like `in`.
Specs results_of(const Subgraph& body, Operands in);

}  // namespace limpid::ops
