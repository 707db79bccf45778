// The activation functions that are written in terms of others.
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "core/check.h"
#include "ops/composite.h"
#include "ops/pointwise/promotion.h"

namespace limpid {

using namespace ops;

namespace {

using X = const Tensor&;

// The constants with which `selu` keeps a mean of 0 and a variance of 1.
constexpr double kSeluAlpha = 1.6732632423543772, kSeluScale = 1.0507009873554805;

Tensor times(X x, const Scalar& factor) { return factor.toDouble() == 1 ? x : x * factor; }

// Unlike `clamp`, `hardtanh` never changes the dtype.
Clamp bounds_for(X self, const Scalar& low, const Scalar& high) {
  require(self.dtype() != kBool, "expected numbers, got bool; convert with to()");
  if (self.is_floating_point()) return {low, high};
  require(is_signed(self.dtype()) || (low.toLong() >= 0 && high.toLong() >= 0),
          "expected bounds that {} holds, got {} and {}", self.dtype(), low, high);
  return {low.toLong(), high.toLong()};
}

}  // namespace

Tensor hardtanh(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  return with_op_name("hardtanh", [&] { return call(bounds_for(self, min_val, max_val), self); });
}

const Tensor& hardtanh_(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  return with_op_name("hardtanh_", [&]() -> const Tensor& {
    return call_in_place(bounds_for(self, min_val, max_val), self);
  });
}

Tensor relu6(const Tensor& self) {
  return with_op_name("relu6", [&] { return hardtanh(self, 0, 6); });
}

const Tensor& relu6_(const Tensor& self) {
  return with_op_name("relu6_", [&]() -> const Tensor& { return hardtanh_(self, 0, 6); });
}

Tensor hardsigmoid(const Tensor& self) { return call(Hardsigmoid{}, self); }

const Tensor& hardsigmoid_(const Tensor& self) { return call_in_place(Hardsigmoid{}, self); }

Tensor hardswish(const Tensor& self) { return call(Hardswish{}, self); }

const Tensor& hardswish_(const Tensor& self) { return call_in_place(Hardswish{}, self); }

Tensor elu(const Tensor& self, const Scalar& alpha, const Scalar& scale,
           const Scalar& input_scale) {
  return with_op_name("elu", [&] {
    return floats_only([&](X x) { return times(call(Elu{alpha, input_scale}, x), scale); }, self);
  });
}
const Tensor& elu_(const Tensor& self, const Scalar& alpha, const Scalar& scale,
                   const Scalar& input_scale) {
  return update("elu_", self, self.requires_grad(),
                [&](X old) { return limpid::elu(old, alpha, scale, input_scale); });
}

Tensor selu(const Tensor& self) {
  return with_op_name("selu", [&] { return elu(self, kSeluAlpha, kSeluScale); });
}
const Tensor& selu_(const Tensor& self) {
  return update("selu_", self, self.requires_grad(), [&](X old) { return limpid::selu(old); });
}

Tensor celu(const Tensor& self, const Scalar& alpha) {
  return with_op_name("celu", [&] {
    require(alpha.toDouble() != 0, "expected an alpha other than 0");
    return elu(self, alpha, 1, 1 / alpha.toDouble());
  });
}
const Tensor& celu_(const Tensor& self, const Scalar& alpha) {
  return update("celu_", self, self.requires_grad(),
                [&](X old) { return limpid::celu(old, alpha); });
}

Tensor softplus(const Tensor& self, const Scalar& beta, const Scalar& threshold) {
  return with_op_name("softplus", [&] {
    return floats_only([&](X x) { return call(Softplus{beta, threshold}, x); }, self);
  });
}

Tensor mish(const Tensor& self) {
  return with_op_name(
      "mish", [&] { return floats_only([](X x) { return x * softplus(x).tanh(); }, self); });
}
const Tensor& mish_(const Tensor& self) {
  return update("mish_", self, self.requires_grad(), [&](X old) { return limpid::mish(old); });
}

Tensor log_sigmoid(const Tensor& self) { return call(LogSigmoid{}, self); }

Tensor hardshrink(const Tensor& self, const Scalar& lambd) {
  return with_op_name("hardshrink", [&] {
    return floats_only([&](X x) { return where(x.abs() <= lambd, 0, x); }, self);
  });
}

Tensor softshrink(const Tensor& self, const Scalar& lambd) {
  return with_op_name("softshrink", [&] {
    require(lambd.toDouble() >= 0, "expected a lambd of at least 0, got {}", lambd);
    return floats_only([&](X x) { return where(x.abs() <= lambd, 0, x - x.sign() * lambd); }, self);
  });
}

Tensor threshold(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return with_op_name("threshold", [&] {
    return where(self <= threshold, scalar_tensor(value, self.options()), self);
  });
}
const Tensor& threshold_(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  return update("threshold_", self, self.requires_grad(),
                [&](X old) { return limpid::threshold(old, threshold, value); });
}

Tensor prelu(const Tensor& self, const Tensor& weight) {
  return with_op_name("prelu", [&] {
    const int64_t channels = self.dim() > 1 ? self.size(1) : 1;
    require(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels),
            "expected one slope, or one for each of {} channels, got sizes {}", channels,
            weight.sizes());
    require(self.is_floating_point() && weight.dtype() == self.dtype(),
            "expected an input and slopes of one floating-point dtype, got {} and {}", self.dtype(),
            weight.dtype());
    Dims sizes = Dims::filled(self.dim(), 1);
    if (self.dim() > 1) sizes[1] = weight.numel();
    return call(Prelu{}, self, weight.reshape(sizes));
  });
}

Tensor rrelu(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training) {
  return with_op_name("rrelu", [&] {
    const double low = lower.toDouble(), range = upper.toDouble() - low;
    require(range >= 0, "expected a lower slope of at most the upper {}, got {}", upper, lower);
    if (!training) return leaky_relu(self, low + range / 2);
    const auto formula = [&](X x) {
      return where(x > 0, x, x * (rand(x.sizes(), x.options()) * range + low));
    };
    return floats_only(formula, self);
  });
}
const Tensor& rrelu_(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training) {
  return update("rrelu_", self, self.requires_grad(),
                [&](X old) { return limpid::rrelu(old, lower, upper, training); });
}

Tensor glu(const Tensor& self, int64_t dim) {
  return with_op_name("glu", [&] {
    require(self.dim() > 0 && self.size(dim) % 2 == 0,
            "expected an even size in dimension {}, got sizes {}", dim, self.sizes());
    const int64_t half = self.size(dim) / 2;
    return floats_only([&](X x) { return x.slice(dim, 0, half) * x.slice(dim, half).sigmoid(); },
                       self);
  });
}

void declare_activations() {
  declare_composite("hardtanh(Tensor self, Scalar min_val=-1, Scalar max_val=1) -> Tensor",
                    hardtanh);
  declare_composite("hardtanh_(Tensor! self, Scalar min_val=-1, Scalar max_val=1) -> Tensor!",
                    hardtanh_);
  declare_composite("relu6(Tensor self) -> Tensor", relu6);
  declare_composite("relu6_(Tensor! self) -> Tensor!", relu6_);
  declare_composite(
      "elu(Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1) -> Tensor | inplace",
      elu);
  declare_composite("selu(Tensor self) -> Tensor | inplace", selu);
  declare_composite("celu(Tensor self, Scalar alpha=1.0) -> Tensor | inplace", celu);
  declare_composite("softplus(Tensor self, Scalar beta=1, Scalar threshold=20) -> Tensor",
                    softplus);
  declare_composite("mish(Tensor self) -> Tensor | inplace", mish);
  declare_composite("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", hardshrink);
  declare_composite("softshrink(Tensor self, Scalar lambd=0.5) -> Tensor", softshrink);
  declare_composite("threshold(Tensor self, Scalar threshold, Scalar value) -> Tensor | inplace",
                    threshold);
  declare_composite("prelu(Tensor self, Tensor weight) -> Tensor", prelu);
  declare_composite(
      "rrelu(Tensor self, Scalar lower=0.125, Scalar upper=0.3333333333333333,"
      " bool training=False) -> Tensor | inplace",
      rrelu);
  declare_composite("glu(Tensor self, int dim=-1) -> Tensor", glu);
}

}  // namespace limpid
