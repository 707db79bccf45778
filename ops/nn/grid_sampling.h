// The gradients of `GridSample`, in terms of other operators.
#pragma once

#include <limpid/ops/resampling.h>

#include <array>

namespace limpid::ops {

/// That of the input and that of the grid, each undefined unless it is `wanted`. `input` is read
/// only for the grid's.
std::array<Tensor, 2> grid_sample_gradients(const GridSample& op, const Tensor& grad,
                                            const Dims& input_sizes, const Tensor& input,
                                            const Tensor& grid, std::array<bool, 2> wanted);

}  // namespace limpid::ops
