// What random programs use beside the library's own operators.
#pragma once

#include "record.h"

namespace limpid::fuzz {

/// Small whole numbers, with which most arithmetic is exact.
Tensor numbers(const Dims& sizes, int64_t seed, DType dtype);
/// Indexes below `bound`, some of them equal.
Tensor indexes(const Dims& sizes, int64_t bound, int64_t seed);
/// Another tensor with the same geometry, on a storage of its own.
Tensor twin(const Tensor& original, int64_t seed);
/// The tensor's sizes and strides and perhaps `requires_grad`, as a graph can return them.
Tensor describe(const Tensor& subject, bool with_history = true);
/// The sum of all the elements of those that require gradients, each with a weight of its own.
Tensor loss_of(const Tensors& tensors);

[[noreturn]] inline void stop() { throw Error("stop", "the program throws"); }

// A user's operators, on floats of one shape and dtype, and a user's function.

/// total = 2 * total + x
void accumulate(const Tensor& total, const Tensor& x);
/// Swaps the two tensors' elements, and gives the sum of both.
Tensor exchange(const Tensor& a, const Tensor& b);
/// a * b
Tensor product(const Tensor& a, const Tensor& b);
/// Triples x in place.
Tensor triple(const Tensor& x);

}  // namespace limpid::fuzz
