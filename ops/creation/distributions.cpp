// The random functions that are written in terms of others. Each checks before it draws, so that a
// refusal leaves the generator as it was.
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/value_checks.h"

#include <cmath>
#include <numbers>

namespace limpid {
namespace {

// Half dtypes have too few numbers between 0 and 1.
TensorOptions options_to_draw(const Tensor& self) {
  require(self.is_floating_point(), "expected floating point, got {}; convert with to()",
          self.dtype());
  return self.options().dtype(promote_types(self.dtype(), kFloat32));
}

}  // namespace

Tensor bernoulli(const Tensor& self) {
  return with_op_name("bernoulli", [&] {
    const TensorOptions options = options_to_draw(self);
    const Tensor p =
        assert_all(self.detach(), (self >= 0) & (self <= 1), "expected probabilities from 0 to 1");
    return (rand(self.sizes(), options) < p).to(self.dtype());
  });
}

Tensor bernoulli(const Tensor& self, double p) {
  return with_op_name("bernoulli",
                      [&] { return Tensor(self.new_empty(self.sizes()).bernoulli_(p)); });
}

Tensor normal(const Tensor& mean, const Tensor& std) {
  return with_op_name("normal", [&] {
    const NoGradGuard no_grad;
    const Dims sizes = broadcast_sizes(mean.sizes(), std.sizes());
    const TensorOptions options = options_to_draw(mean);
    const Tensor spread =
        assert_all(std, std >= 0, "expected standard deviations that are not negative");
    return (randn(sizes, options) * spread + mean).to(mean.dtype());
  });
}

Tensor normal(const Tensor& mean, double std) {
  return with_op_name("normal",
                      [&] { return normal(mean, scalar_tensor(std, options_to_draw(mean))); });
}

Tensor normal(double mean, const Tensor& std) {
  return with_op_name("normal", [&] { return normal(full_like(std, mean), std); });
}

Tensor normal(double mean, double std, const Dims& size, const TensorOptions& options) {
  return with_op_name("normal", [&] {
    const Tensor numbers = empty(size, options.requires_grad(false)).normal_(mean, std);
    return options.requires_grad() ? numbers.requires_grad_() : numbers;
  });
}

Tensor randint_like(const Tensor& self, int64_t high, const TensorOptions& options) {
  return with_op_name("randint_like", [&] { return randint_like(self, 0, high, options); });
}

Tensor randint_like(const Tensor& self, int64_t low, int64_t high, const TensorOptions& options) {
  return with_op_name("randint_like", [&] {
    return randint(low, high, self.sizes(),
                   options.dtype(options.dtype_opt().value_or(self.dtype()))
                       .device(options.device_opt().value_or(self.device())));
  });
}

const Tensor& Tensor::exponential_(double lambd) const {
  return with_op_name("exponential_", [&]() -> const Tensor& {
    require(lambd > 0, "expected a positive rate, got {}", lambd);
    const TensorOptions options = options_to_draw(*this);
    return copy_((-rand(sizes(), options)).log1p() / -lambd);
  });
}

const Tensor& Tensor::bernoulli_(const Tensor& p) const {
  return with_op_name("bernoulli_",
                      [&]() -> const Tensor& { return copy_(p.expand_as(*this).bernoulli()); });
}

const Tensor& Tensor::log_normal_(double mean, double std) const {
  return with_op_name("log_normal_", [&]() -> const Tensor& {
    require(std > 0, "expected a positive standard deviation, got {}", std);
    return copy_(normal(mean, std, sizes(), options_to_draw(*this)).exp());
  });
}

const Tensor& Tensor::cauchy_(double median, double sigma) const {
  return with_op_name("cauchy_", [&]() -> const Tensor& {
    require(sigma > 0, "expected a positive sigma, got {}", sigma);
    return copy_(((rand(sizes(), options_to_draw(*this)) - 0.5) * std::numbers::pi).tan() * sigma +
                 median);
  });
}

const Tensor& Tensor::geometric_(double p) const {
  return with_op_name("geometric_", [&]() -> const Tensor& {
    require(p > 0 && p < 1, "expected a probability between 0 and 1, got {}", p);
    const Tensor uniform = rand(sizes(), options().dtype(promote_types(dtype(), kFloat32)));
    return copy_(((-uniform).log1p() / std::log1p(-p)).floor() + 1);
  });
}

const Tensor& Tensor::random_(int64_t from, int64_t to) const {
  return with_op_name(
      "random_", [&]() -> const Tensor& { return copy_(randint(from, to, sizes(), options())); });
}

void declare_distributions() {
  using namespace signature;
  declare_composite<Tensor, In>("bernoulli(Tensor self) -> Tensor", bernoulli);
  declare_composite<Tensor, In, double>("bernoulli.p(Tensor self, float p) -> Tensor", bernoulli);
  declare_composite<Tensor, In, In>("normal.Tensor_Tensor(Tensor mean, Tensor std) -> Tensor",
                                    normal);
  declare_composite<Tensor, In, double>("normal.Tensor_float(Tensor mean, float std=1.0) -> Tensor",
                                        normal);
  declare_composite<Tensor, double, In>("normal.float_Tensor(float mean, Tensor std) -> Tensor",
                                        normal);
  declare_composite<Tensor, double, double, List, Options>(
      "normal.float_float(float mean, float std, int[] size, dtype? dtype=None) -> Tensor", normal);
  declare_composite<Tensor, In, int64_t, Options>(
      "randint_like(Tensor self, int high, dtype? dtype=None) -> Tensor", randint_like);
  declare_composite<Tensor, In, int64_t, int64_t, Options>(
      "randint_like.low_dtype(Tensor self, int low, int high, dtype? dtype=None) -> Tensor",
      randint_like);
  declare_composite(
      "exponential_(Tensor! self, float lambd=1.0) -> Tensor!",
      +[](In self, double lambd) { return self.exponential_(lambd); });
}

}  // namespace limpid
