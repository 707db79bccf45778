// Functions that fill a tensor in place, with gradients off, and return it.
#pragma once

#include <limpid/core/tensor.h>
#include <limpid/nn/options.h>

namespace limpid::nn::init {

using NonlinearityType =
    std::variant<enumtype::kLinear, enumtype::kConv1D, enumtype::kConv2D, enumtype::kConv3D,
                 enumtype::kConvTranspose1D, enumtype::kConvTranspose2D, enumtype::kConvTranspose3D,
                 enumtype::kSigmoid, enumtype::kTanh, enumtype::kReLU, enumtype::kLeakyReLU>;
using FanModeType = std::variant<enumtype::kFanIn, enumtype::kFanOut>;

/// The factor that makes up for what the nonlinearity does to the variance. `param` is a slope.
double calculate_gain(const NonlinearityType& nonlinearity, double param = 0.01);
/// How many inputs reach an output of a weight of sizes [out, in, ...], and the reverse.
std::tuple<int64_t, int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor);

Tensor constant_(const Tensor& tensor, const Scalar& value);
Tensor zeros_(const Tensor& tensor);
Tensor ones_(const Tensor& tensor);
Tensor eye_(const Tensor& matrix);
/// The weight of a convolution that copies its input.
Tensor dirac_(const Tensor& tensor);
Tensor uniform_(const Tensor& tensor, double low = 0, double high = 1);
Tensor normal_(const Tensor& tensor, double mean = 0, double std = 1);
/// Orthonormal rows or columns, whichever are fewer, with the later dimensions flattened.
Tensor orthogonal_(const Tensor& tensor, double gain = 1);
/// Normal numbers, but the fraction `sparsity` of each column is zero.
Tensor sparse_(const Tensor& tensor, double sparsity, double std = 0.01);
/// A variance of gain² * 2 / (fan in + fan out).
Tensor xavier_uniform_(const Tensor& tensor, double gain = 1);
Tensor xavier_normal_(const Tensor& tensor, double gain = 1);
/// A variance of gain² / fan, where `a` is the slope of a leaky ReLU.
Tensor kaiming_uniform_(const Tensor& tensor, double a = 0, const FanModeType& mode = kFanIn,
                        const NonlinearityType& nonlinearity = kLeakyReLU);
Tensor kaiming_normal_(const Tensor& tensor, double a = 0, const FanModeType& mode = kFanIn,
                       const NonlinearityType& nonlinearity = kLeakyReLU);

}  // namespace limpid::nn::init
