// Activation functions, beyond those of pointwise.h. `f_` writes the result to `self`.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Clamps to `[min_val, max_val]`.
Tensor hardtanh(const Tensor& self, const Scalar& min_val = -1, const Scalar& max_val = 1);
const Tensor& hardtanh_(const Tensor& self, const Scalar& min_val = -1, const Scalar& max_val = 1);
/// Clamps to `[0, 6]`.
Tensor relu6(const Tensor& self);
const Tensor& relu6_(const Tensor& self);
/// `relu6(x + 3) / 6`.
Tensor hardsigmoid(const Tensor& self);
const Tensor& hardsigmoid_(const Tensor& self);
/// `x * hardsigmoid(x)`.
Tensor hardswish(const Tensor& self);
const Tensor& hardswish_(const Tensor& self);
/// `scale * x` above 0, else `scale * alpha * expm1(input_scale * x)`.
Tensor elu(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
           const Scalar& input_scale = 1);
const Tensor& elu_(const Tensor& self, const Scalar& alpha = 1, const Scalar& scale = 1,
                   const Scalar& input_scale = 1);
/// `elu` with the constants of self-normalising networks.
Tensor selu(const Tensor& self);
const Tensor& selu_(const Tensor& self);
/// `x` above 0, else `alpha * expm1(x / alpha)`.
Tensor celu(const Tensor& self, const Scalar& alpha = 1.0);
const Tensor& celu_(const Tensor& self, const Scalar& alpha = 1.0);
/// `log1p(exp(beta x)) / beta`, or `x` where `beta x` exceeds the threshold.
Tensor softplus(const Tensor& self, const Scalar& beta = 1, const Scalar& threshold = 20);
/// `x * tanh(softplus(x))`.
Tensor mish(const Tensor& self);
const Tensor& mish_(const Tensor& self);
/// `log(sigmoid(x))` without underflow.
Tensor log_sigmoid(const Tensor& self);
/// 0 within `lambd` of zero, and `x` elsewhere.
Tensor hardshrink(const Tensor& self, const Scalar& lambd = 0.5);
/// Moves each element towards zero by `lambd`, stopping there.
Tensor softshrink(const Tensor& self, const Scalar& lambd = 0.5);
/// `value` in place of each element that is at most `threshold`.
Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value);
const Tensor& threshold_(const Tensor& self, const Scalar& threshold, const Scalar& value);
/// `leaky_relu` with a learnt slope: one in all, or one for each channel, which is dimension 1.
Tensor prelu(const Tensor& self, const Tensor& weight);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& self, int64_t dim = -1);
/// `leaky_relu` with a random slope for each element in training, and else with the mean slope.
Tensor rrelu(const Tensor& self, const Scalar& lower = 1.0 / 8, const Scalar& upper = 1.0 / 3,
             bool training = false);
const Tensor& rrelu_(const Tensor& self, const Scalar& lower = 1.0 / 8,
                     const Scalar& upper = 1.0 / 3, bool training = false);

}  // namespace limpid
