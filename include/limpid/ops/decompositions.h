// What a backend may ask about decompositions. Each operator's own is `Operator::decompose`, and
// the pass `decompose` of graph/passes.h applies them. docs/primitives.md says where they end.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid {

/// The operators for which `is_primitive` can hold.
std::vector<const Operator*> primitive_operators();

/// The numbers among the attributes of a pointwise call, a `fill`, a `full` or a `full_like`, as
/// 0-dim tensors on the CPU. None for any other call, and none if a number selects what is
/// computed, as the 2 of `pow(x, 2)` does. Only the operands' sizes and dtypes are read.
Results numbers_of(const Call& call);

/// The fresh result of a call that has `numbers_of`, by other operators in their fresh forms, with
/// `numbers` in place of those. So one graph serves all calls whose attributes compare as
/// Likeness::OtherNumbers and that have as many numbers, such as those of a changing learning rate.
Tensor decompose_with_numbers(const Call& call, Operands numbers);

}  // namespace limpid
