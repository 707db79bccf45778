// Moving elements between tensors' memory, without the dispatcher.
#pragma once

#include <limpid/core/tensor.h>
#include "kernels/loops/loop_nest.h"

namespace limpid::kernels {

inline Layout layout_of(const Tensor& tensor) { return layout_of(tensor.impl()->spec()); }

/// Broadcasts and converts `source`; within one dtype it moves bits exactly. The two share no
/// memory, unless they are the very same elements.
void copy(const Tensor& destination, const Tensor& source);

void fill(const Tensor& destination, const Scalar& value);

/// A contiguous copy.
inline Tensor duplicate(const Tensor& source, DType dtype) {
  Tensor result = detail::allocate({source.sizes(), dtype});
  kernels::copy(result, source);
  return result;
}

/// The tensor itself if it is contiguous and of that dtype, else a copy that is.
inline Tensor packed(const Tensor& source, DType dtype) {
  return source.is_contiguous() && source.dtype() == dtype ? source : duplicate(source, dtype);
}

}  // namespace limpid::kernels
