// Functions on a list of parameters as a whole.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid::nn::utils {

/// Scales the gradients down so that, as one vector, their norm is at most `max_norm`. Returns the
/// norm that they had.
double clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);
template <std::same_as<Tensor> One>
double clip_grad_norm_(const One& parameter, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false) {
  return clip_grad_norm_(std::vector{parameter}, max_norm, norm_type, error_if_nonfinite);
}

/// Clamps the gradients to `[-clip_value, clip_value]`.
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);
template <std::same_as<Tensor> One>
void clip_grad_value_(const One& parameter, double clip_value) {
  clip_grad_value_(std::vector{parameter}, clip_value);
}

Tensor parameters_to_vector(const std::vector<Tensor>& parameters);
/// Makes each parameter refer to its part of `vec`.
void vector_to_parameters(const Tensor& vec, const std::vector<Tensor>& parameters);

}  // namespace limpid::nn::utils
