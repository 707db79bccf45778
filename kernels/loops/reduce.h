// Sums, maxima and minima over any set of dimensions.
//
// Each run of adjacent dimensions is reduced in turn, from the last. A long one is cut into pieces
// of a fixed length, whose results are reduced in the same way. So the order of the additions
// follows from the sizes alone, not from the strides or the threads, and the error grows with the
// logarithm of the count. Memory is read in its own order all the same; row_loops.h says how.
#pragma once

#include <limpid/ops/reductions.h>
#include "kernels/loops/row_loops.h"

namespace limpid::kernels {

/// Fills the contiguous `result`, computing in float32, float64 or int64 as its dtype says.
/// A floating-point result is divided by `divisor` before it is rounded to that dtype.
void reduce(ReduceOp kind, const Tensor& result, const Tensor& source, const ops::Reduced& dims,
            int64_t divisor = 1);

}  // namespace limpid::kernels
