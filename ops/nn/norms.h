// What the normalisations and their derivatives share.
#pragma once

#include <limpid/ops/norms.h>

namespace limpid::ops {

/// Views one number for each channel so that it broadcasts against `input`.
Tensor per_channel(const Tensor& numbers, const Tensor& input);

}  // namespace limpid::ops
