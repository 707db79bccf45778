// What the normalisations and their derivatives share.
#pragma once

#include <limpid/ops/norms.h>

namespace limpid::ops {

/// Throws unless a parameter is absent, or has these sizes and a dtype that suits the input.
void check_parameter(const char* name, const Tensor& given, const Dims& sizes, const Tensor& input);

/// The results of a backward operator, whose operands start with the input, the weight and the
/// gradient. Throws unless those fit.
Specs gradient_specs(Operands in, const Dims& parameter_sizes);

/// The length of a `normalized_shape`. Throws unless the input's sizes end in it.
int64_t normalized_dims(const Tensor& input, const Dims& shape);

/// Views one number for each channel so that it broadcasts against `input`.
Tensor per_channel(const Tensor& numbers, const Tensor& input);

}  // namespace limpid::ops
