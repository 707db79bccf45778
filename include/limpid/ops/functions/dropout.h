// The kin of `dropout`. Outside training each gives its input.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// `dropout` in place.
const Tensor& dropout_(const Tensor& self, double p, bool train);
/// `dropout` of whole channels of [batch, channels, ...].
Tensor feature_dropout(const Tensor& input, double p, bool train);
const Tensor& feature_dropout_(const Tensor& self, double p, bool train);
/// The dropout for `selu`, which keeps a mean of 0 and a variance of 1.
Tensor alpha_dropout(const Tensor& input, double p, bool train);
const Tensor& alpha_dropout_(const Tensor& self, double p, bool train);
/// `alpha_dropout` of whole channels.
Tensor feature_alpha_dropout(const Tensor& input, double p, bool train);
const Tensor& feature_alpha_dropout_(const Tensor& self, double p, bool train);
/// `dropout` into a fresh tensor, with the mask of what it kept.
std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p, std::optional<bool> train);

}  // namespace limpid
