#include "kernels/pointwise/loops.h"

namespace limpid::kernels {

const InnerLoop& inner_loop(FormulaId formula, DType dtype) {
  const auto position = static_cast<std::size_t>(formula);
  if (!is_floating(dtype))
    return (*PointwiseLoops::at<Level::Baseline>().integers(dtype))[position];
  const PointwiseLoops& loops = table<PointwiseLoops>();
  return (dtype == kFloat64 ? loops.float64 : loops.float32)[position];
}

}  // namespace limpid::kernels
