// Functions that draw random numbers; see docs/random.md.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement = false);
/// Seeds this thread's generator.
void manual_seed(std::uint64_t seed);
Tensor rand(const Dims& size, const TensorOptions& options = {});
Tensor randn(const Dims& size, const TensorOptions& options = {});
Tensor rand_like(const Tensor& self, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {});
/// Options without a dtype are refused, since libtorch gives float32 for them.
Tensor randint(int64_t high, const Dims& size, const TensorOptions& options = kInt64);
Tensor randint(int64_t low, int64_t high, const Dims& size, const TensorOptions& options = kInt64);
Tensor randperm(int64_t n, const TensorOptions& options = {});
Tensor dropout(const Tensor& input, double p, bool train);

}  // namespace limpid
