// What random programs use beside the library's own operators.
#pragma once

#include "check/table/sample.h"

#include "record.h"

namespace limpid::fuzz {

/// Where the running program makes its tensors.
inline Device device_in_use = kCPU;
inline TensorOptions here(DType dtype) { return TensorOptions(dtype).device(device_in_use); }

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

/// The source's first elements, repeated if they are too few. It is a view where it can be.
Tensor fitted(const Tensor& source, const Dims& sizes, DType dtype);
/// A copy with its dimensions in reverse order in memory, and perhaps with gaps.
Tensor relaid(const Tensor& source, bool with_gaps);

/// A row of the table of operators, which is the `nth` of those with its name.
struct Row : test::Sample {
  int64_t nth = 0;
  /// The elements of each operand.
  std::vector<std::vector<double>> elements;
  /// Its first result for float64 operands, if the operator has an `out=` form.
  Spec result;
};
/// Without the rows that depend on a layout or change it, which have phrases of their own.
const std::vector<Row>& table();
bool takes_any_elements(const test::Recipe& operand);
/// Whether it has one or two operands, and needs nothing special of their elements.
bool takes_any_tensors(const Row& row);
/// An operand as the row has it, in `dtype` unless the row names another.
Tensor drawn(std::string_view name, int64_t nth, int64_t operand, DType dtype);
/// The row's call on other operands, in the operator's plain form or in the given one.
Tensors sample(std::string_view name, int64_t nth, const Tensors& operands,
               std::optional<Form> form = {});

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
