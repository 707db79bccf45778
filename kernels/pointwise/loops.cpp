#include "kernels/pointwise/loops.h"

namespace limpid::kernels {

const InnerLoop& inner_loop(Pointwise function, DType dtype) {
  // Only floating point is built for every level.
  const PointwiseLoops& loops =
      is_floating(dtype) ? table<PointwiseLoops>() : PointwiseLoops::at<Level::Baseline>();
  return loops.for_dtype(dtype)[static_cast<int>(function)];
}

}  // namespace limpid::kernels
