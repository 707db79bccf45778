// Gives a node the function that its target stands for. Internal to the library.
//
// Each `bind_` function takes a node with the file's name and operands, and leaves it with the
// operands that its function takes. It gives false, and changes nothing, for a name that it lacks.
#pragma once

#include <limpid/dispatch/schema.h>
#include "interop/pt2/model.h"

namespace limpid::pt2 {

/// Thrown for an operator that limpid has, but not with the arguments that the file gives it.
struct Unsupported {
  std::string what;
};

/// Puts the operands in the schema's order, with its defaults for those that the file leaves out.
void arrange_operands(Node& node, const Schema& schema);

/// An operator of the registry.
bool bind_operator(Node& node);
/// What only exported programs call: arithmetic, questions about sizes, assertions and conversions.
bool bind_primitive(Node& node);
/// Control flow, and regions with a grad mode or autocast.
bool bind_higher_order(Node& node);

/// Makes a bound node cast its operands as autocast does, given the dtype of its result in PyTorch.
void autocast(Node& node, DType result);

}  // namespace limpid::pt2
