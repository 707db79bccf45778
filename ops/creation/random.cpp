#include <limpid/ops/random.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "dispatch/forms.h"
#include "ops/composite.h"
#include "ops/creation/factories.h"

#include <cmath>

namespace limpid {

using namespace ops;

namespace {

Spec drawn(Operands in, const Dims& size, DType dtype) {
  require(in[0].dtype() == kInt64 && in[0].sizes() == Dims{kStateSize},
          "expected a generator's state of int64[2], got {}", in[0].spec());
  return {size, dtype};
}

void require_floating(DType dtype) {
  require(is_floating(dtype), "expected a floating-point dtype, got {}", dtype);
}

void require_probability(double p) {
  require(p >= 0 && p <= 1, "expected a probability from 0 to 1, got {}", p);
}

// The dtype holds every integer from `low` to `high` inclusive. Rounding would favour some.
void require_holds(DType dtype, int64_t low, int64_t high) {
  const int64_t most = (INT64_MAX >> (63 - detail::info(dtype).digits)) + is_floating(dtype);
  const int64_t least = is_signed(dtype) ? -most - !is_floating(dtype) : 0;
  require(low >= least && high <= most,
          "{} does not hold every integer from {} to {}; use a wider dtype", dtype, low, high);
}

// Draws, and hands the numbers to `use`. If that refuses, the draw is taken back.
template <class Op, class Use>
Tensor draw(const Op& op, Device device, const Use& use) {
  const Tensor state = state_for(device), numbers = call(op, state);
  try {
    return use(device.is_external() ? numbers.to(device) : numbers);
  } catch (const Error&) {
    state[kDraws].sub_(1);
    throw;
  }
}

template <class Op>
Tensor make(const char* name, const Op& op, const TensorOptions& options) {
  return with_op_name(name, [&] {
    return draw(op, options.device(), [&](const Tensor& numbers) {
      return options.requires_grad() ? numbers.requires_grad_() : numbers;
    });
  });
}

// `Op` is Rand or Randn, for both of which 0 and 1 give the standard distribution.
template <class Op>
Tensor make_like(const char* name, const Tensor& self, const TensorOptions& options) {
  return with_op_name(name, [&] {
    const Op op{self.sizes(), 0, 1, options.dtype_opt().value_or(self.dtype())};
    const TensorOptions like = options.device(options.device_opt().value_or(self.device()));
    if (self.is_contiguous()) return make(name, op, like);
    return draw(op, like.device(), [&](const Tensor& numbers) {
      return with_options(like, [&] { return empty_like(self, op.dtype).copy_(numbers); });
    });
  });
}

template <class Op, class... Parameters>
const Tensor& refill(const char* name, const Tensor& self, Parameters... parameters) {
  with_op_name(name, [&] {
    draw(Op{self.sizes(), parameters..., self.dtype()}, self.device(),
         [&](const Tensor& numbers) { return self.copy_(numbers); });
  });
  return self;
}

}  // namespace

Spec Rand::shape(Operands in) const {
  require_floating(dtype);
  require(from <= to && std::isfinite(to - from),
          "expected finite bounds, the lower one first, got {} and {}", from, to);
  for (const double number : {from, to, to - from}) Scalar(number).require_fits(dtype);
  return drawn(in, size, dtype);
}

Spec Randn::shape(Operands in) const {
  require_floating(dtype);
  require(std >= 0, "expected a standard deviation that is not negative, got {}", std);
  return drawn(in, size, dtype);
}

Spec Bernoulli::shape(Operands in) const {
  require_probability(p);
  return drawn(in, size, dtype);
}

Spec Randint::shape(Operands in) const {
  require(low < high, "expected `low` to be less than `high`, got {} and {}", low, high);
  require_holds(dtype, low, high - 1);
  return drawn(in, size, dtype);
}

Spec Randperm::shape(Operands in) const {
  require(n >= 0, "expected a count that is not negative, got {}", n);
  require_holds(dtype, 0, n - 1);
  return drawn(in, n, dtype);
}

Spec Multinomial::shape(Operands in) const {
  Dims sizes = in[1].sizes();
  require_floating(in[1].dtype());
  require((sizes.size() == 1 || sizes.size() == 2) && sizes.back() > 0,
          "expected a row of weights or a matrix of such rows, got sizes {}", sizes);
  require(num_samples > 0, "expected at least one sample, got {}", num_samples);
  require(replacement || num_samples <= sizes.back(),
          "cannot draw {} samples from {} categories without replacement", num_samples,
          sizes.back());
  sizes.back() = num_samples;
  return drawn(in, sizes, kInt64);
}

Tensor rand(const Dims& size, const TensorOptions& options) {
  return make("rand", Rand{size, 0, 1, options.dtype_opt().value_or(kFloat32)}, options);
}
Tensor randn(const Dims& size, const TensorOptions& options) {
  return make("randn", Randn{size, 0, 1, options.dtype_opt().value_or(kFloat32)}, options);
}
Tensor randint(int64_t low, int64_t high, const Dims& size, const TensorOptions& options) {
  if (!options.dtype_opt()) throw Error("randint", "expected options with a dtype, such as kInt64");
  return make("randint", Randint{low, high, size, options.dtype()}, options);
}
Tensor randint(int64_t high, const Dims& size, const TensorOptions& options) {
  return randint(0, high, size, options);
}
Tensor randperm(int64_t n, const TensorOptions& options) {
  return make("randperm", Randperm{n, options.dtype_opt().value_or(kInt64)}, options);
}

Tensor rand_like(const Tensor& self, const TensorOptions& options) {
  return make_like<Rand>("rand_like", self, options);
}
Tensor randn_like(const Tensor& self, const TensorOptions& options) {
  return make_like<Randn>("randn_like", self, options);
}

Tensor multinomial(const Tensor& self, int64_t num_samples, bool replacement) {
  return with_op_name("multinomial", [&] {
    const NoGradGuard no_grad;
    const Tensor drawn =
        call(Multinomial{num_samples, replacement}, state_for(self.device()), self);
    return drawn.is_meta() ? drawn : drawn.to(self.device());
  });
}

Tensor dropout(const Tensor& input, double p, bool train) {
  return with_op_name("dropout", [&] {
    require_probability(p);
    const Device device = input.device();
    if (!train || p == 0) return input;
    require_floating(input.dtype());
    return draw(Bernoulli{input.sizes(), 1 - p, kBool}, device,
                [&](const Tensor& kept) { return (input * kept).mul_(p < 1 ? 1 / (1 - p) : 0); });
  });
}

const Tensor& Tensor::uniform_(double from, double to) const {
  return refill<Rand>("uniform_", *this, from, to);
}
const Tensor& Tensor::normal_(double mean, double std) const {
  return refill<Randn>("normal_", *this, mean, std);
}
const Tensor& Tensor::bernoulli_(double p) const {
  return refill<Bernoulli>("bernoulli_", *this, p);
}
Tensor Tensor::multinomial(int64_t num_samples, bool replacement) const {
  return limpid::multinomial(*this, num_samples, replacement);
}

void declare_random() {
  declare<Rand, Randn, Bernoulli, Randint, Randperm, Multinomial>();
  declare_composite("rand(int[] size, dtype? dtype=None) -> Tensor", limpid::rand);
  declare_composite("randn(int[] size, dtype? dtype=None) -> Tensor", randn);
  declare_composite("rand_like(Tensor self, dtype? dtype=None) -> Tensor", rand_like);
  declare_composite("randn_like(Tensor self, dtype? dtype=None) -> Tensor", randn_like);
  declare_composite(
      "randint(int high, int[] size, dtype? dtype=None) -> Tensor",
      +[](int64_t high, const Dims& size, std::optional<DType> dtype) {
        return randint(high, size, dtype.value_or(kInt64));
      });
  declare_composite(
      "randint.low(int low, int high, int[] size, dtype? dtype=None) -> Tensor",
      +[](int64_t low, int64_t high, const Dims& size, std::optional<DType> dtype) {
        return randint(low, high, size, dtype.value_or(kInt64));
      });
  declare_composite("randperm(int n, dtype? dtype=None) -> Tensor", randperm);
  declare_composite("multinomial(Tensor self, int num_samples, bool replacement=False) -> Tensor",
                    multinomial);
  declare_composite("dropout(Tensor input, float p, bool train) -> Tensor", dropout);
  declare_composite(
      "uniform_(Tensor! self, float from=0.0, float to=1.0) -> Tensor!",
      +[](const Tensor& self, double from, double to) { return self.uniform_(from, to); });
  declare_composite(
      "normal_(Tensor! self, float mean=0.0, float std=1.0) -> Tensor!",
      +[](const Tensor& self, double mean, double std) { return self.normal_(mean, std); });
  declare_composite(
      "bernoulli_.float(Tensor! self, float p=0.5) -> Tensor!",
      +[](const Tensor& self, double p) { return self.bernoulli_(p); });
}

}  // namespace limpid
