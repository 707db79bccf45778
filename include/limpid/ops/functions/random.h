// Functions that draw random numbers; see docs/random.md.
#pragma once

#include <limpid/core/tensor.h>

namespace limpid {

/// Draws indexes in proportion to each row of weights.
Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement = false);
/// Seeds this thread's generator.
void manual_seed(std::uint64_t seed);
/// Draws from [0, 1), or from the standard normal distribution.
Tensor rand(const Dims& size, const TensorOptions& options = {});
Tensor randn(const Dims& size, const TensorOptions& options = {});
Tensor rand_like(const Tensor& self, const TensorOptions& options = {});
Tensor randn_like(const Tensor& self, const TensorOptions& options = {});
/// Draws integers from [low, high). Options must have a dtype, since libtorch would give float32.
Tensor randint(int64_t high, const Dims& size, const TensorOptions& options = kInt64);
Tensor randint(int64_t low, int64_t high, const Dims& size, const TensorOptions& options = kInt64);
/// The numbers below `n`, shuffled.
Tensor randperm(int64_t n, const TensorOptions& options = {});
/// In training, zeros each element with probability `p` and scales the others up.
Tensor dropout(const Tensor& input, double p, bool train);
/// 1 with the probability that each element gives, or with `p`, and else 0.
Tensor bernoulli(const Tensor& self);
Tensor bernoulli(const Tensor& self, double p);
/// Draws from normal distributions with these means and standard deviations. No gradient flows.
Tensor normal(const Tensor& mean, const Tensor& std);
Tensor normal(const Tensor& mean, double std = 1.0);
Tensor normal(double mean, const Tensor& std);
Tensor normal(double mean, double std, const Dims& size, const TensorOptions& options = {});
/// `randint` with the sizes of `self`, and its dtype unless `options` have one.
Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options = {});
Tensor randint_like(const Tensor& self, int64_t low, int64_t high,
                    const TensorOptions& options = {});

}  // namespace limpid
