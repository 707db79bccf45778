// Shape inference and error context for nodes. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// The Meta tensors that a call gives on these operands.
Results infer(const BoundOp& op, Form form, Values operands);

/// Whether a Meta tensor shares its storage with that of one of the values.
bool aliases_any(const Tensor& meta, Values values);

/// Names the node's operator in the error, and quotes its label.
void add_context(Error& error, const Node& node);

}  // namespace limpid::ir
