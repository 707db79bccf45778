// What a node's call gives, and whose fault an error is. Internal to the library.
#pragma once

#include <limpid/graph/graph.h>

namespace limpid::ir {

/// The Meta tensors that a call gives on these operands.
Results infer(const BoundOp& op, Form form, Values operands);

/// Lays the error on the node's operator, and quotes its label.
void add_context(Error& error, const Node& node);

}  // namespace limpid::ir
