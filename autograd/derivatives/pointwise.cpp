// The derivatives of the pointwise operators. At a kink each takes the value that PyTorch does.
#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "autograd/derivatives/scaled.h"

#include <numbers>

namespace limpid::autograd {
namespace {

using namespace ops;
using std::numbers::inv_sqrtpi, std::numbers::sqrt2;

template <class Op>
Tensor unchanged(const Backward<Op>& b) {
  return b.grad();
}

template <std::size_t kOperand, class Op>
Tensor flat(const Backward<Op>& b) {
  return b.zeros(kOperand);
}

// Step functions. A comparison is recorded only if it writes to a float tensor, as `eq_` may.
template <class... Ops>
void derive_unary_steps() {
  (derive<Ops>({{{}, flat<0>}}), ...);
}

template <class... Ops>
void derive_binary_steps() {
  (derive<Ops>({{{}, flat<0>}, {{}, flat<1>}}), ...);
}

Tensor divisor_gradient(const SavedCall& b, std::size_t dividend) {
  const Tensor divisor = b.in(dividend + 1);
  return -b.grad() * (b.in(dividend) / divisor / divisor);
}

// The gradient goes to the operand that is not `beaten`, and a tie shares it.
Tensor winner_gradient(const SavedCall& b, const Tensor& beaten) {
  return where(b.in(0) == b.in(1), b.grad() / 2, b.grad()).masked_fill(beaten, 0);
}

Tensor clamp_gradient(const Backward<Clamp>& b) {
  const Tensor self = b.in(0);
  const auto& [min, max] = b.op;
  if (min && max) return call(HardtanhBackward{*min, *max}, b.grad(), self);
  return where(min ? self > *min : self < *max, b.grad(), 0);
}

// The exponential is kept from the elements that it is not meant for, lest it overflow.
Tensor elu_gradient(const Backward<Elu>& b) {
  const Tensor x = b.in(0), above = x > 0,
               curve = scaled(where(above, 0, x), b.op.input_scale).exp();
  const double factor = b.op.alpha.toDouble() * b.op.input_scale.toDouble();
  return b.grad() * where(above, 1, scaled(curve, factor));
}

Tensor softplus_gradient(const Backward<Softplus>& b) {
  const Tensor x = scaled(b.in(0), b.op.beta), curved = b.grad() * x.sigmoid();
  return where(x > b.op.threshold, b.grad(), curved);
}

template <int kSign>
Tensor huber_gradient(const Backward<Huber>& b) {
  const HuberBackward slope{b.op.delta, kSign * b.op.scale.toDouble()};
  return call(slope, b.grad(), b.in(0), b.in(1));
}

template <int kSign>
Tensor huber_curvature(const Backward<HuberBackward>& b) {
  const double delta = b.op.delta.toDouble();
  const Tensor inside = b.grad() * b.in(0) * (kSign * b.op.scale.toDouble());
  return call(HardtanhBackward{-delta, delta}, inside, b.in(1) - b.in(2));
}

Tensor power_gradient(const Backward<PowScalar>& b) {
  const double exponent = b.op.exponent.toDouble();
  if (exponent == 0) return b.zeros(0);
  return b.grad() * ((exponent == 2 ? b.in(0) : b.in(0).pow(exponent - 1)) * exponent);
}

Tensor base_gradient(const Backward<Pow>& b) {
  const Tensor exponent = b.in(1).to(b.grad().dtype());
  return where(exponent == 0, 0, b.grad() * (exponent * b.in(0).pow(exponent - 1)));
}

Tensor exponent_gradient(const Backward<Pow>& b) {
  const Tensor base = b.in(0).to(b.grad().dtype());
  return b.grad() * where((base == 0) & (b.in(1) >= 0), 0, b.out() * base.log());
}

Tensor silu_curvature(const Tensor& x) {
  const Tensor s = x.sigmoid();
  return s * (1 - s) * (x * (1 - s * 2) + 2);
}

Tensor gelu_curvature(const Tensor& x, std::string_view approximate) {
  const Tensor square = x * x;
  if (approximate == "none") return (square * -0.5).exp() * (2 - square) * (inv_sqrtpi / sqrt2);
  // gelu is x (1 + tanh u) / 2, where u = k (x + c x^3).
  constexpr double k = sqrt2 * inv_sqrtpi, c = 0.044715;
  const Tensor t = (x * (square * c + 1) * k).tanh(), slope = (square * (3 * c) + 1) * k;
  return (1 - t * t) * (slope + square * (3 * k * c) - x * t * slope * slope);
}

// clang-format off
void install_unary() {
  derive<Neg>({{{}, [](auto& b) { return -b.grad(); }}});
  derive<Abs>({{in(0), [](auto& b) { return b.grad() * b.in(0).sign(); }}});
  derive<Reciprocal>({{out(0), [](auto& b) { return -b.grad() * (b.out() * b.out()); }}});
  derive<Sqrt>({{out(0), [](auto& b) { return b.grad() / (b.out() * 2); }}});
  derive<Rsqrt>({{out(0), [](auto& b) { return b.grad() * -0.5 * b.out().pow(3); }}});
  derive<Exp>({{out(0), [](auto& b) { return b.grad() * b.out(); }}});
  derive<Expm1>({{out(0), [](auto& b) { return b.grad() * (b.out() + 1); }}});
  derive<Log>({{in(0), [](auto& b) { return b.grad() / b.in(0); }}});
  derive<Log1p>({{in(0), [](auto& b) { return b.grad() / (b.in(0) + 1); }}});
  derive<Sin>({{in(0), [](auto& b) { return b.grad() * b.in(0).cos(); }}});
  derive<Cos>({{in(0), [](auto& b) { return b.grad() * -b.in(0).sin(); }}});
  derive<Erf>({{in(0), [](auto& b) { return b.grad() * ((-b.in(0).square()).exp() * (2 * inv_sqrtpi)); }}});
  derive<Tanh>({{out(0), [](auto& b) { return call(TanhBackward{}, b.grad(), b.out()); }}});
  derive<Sigmoid>({{out(0), [](auto& b) { return call(SigmoidBackward{}, b.grad(), b.out()); }}});
  derive<Relu>({{out(0), [](auto& b) { return call(ThresholdBackward{0}, b.grad(), b.out()); }}});
  derive<Silu>({{in(0), [](auto& b) { return call(SiluBackward{}, b.grad(), b.in(0)); }}});
  derive<Hardsigmoid>({{in(0), [](auto& b) { return call(HardtanhBackward{-3, 3}, b.grad() / 6, b.in(0)); }}});
  derive<Hardswish>({{in(0), [](auto& b) { return call(HardswishBackward{}, b.grad(), b.in(0)); }}});
  derive<Gelu>({{in(0), [](auto& b) { return call(GeluBackward{b.op.approximate}, b.grad(), b.in(0)); }}});
  derive<LeakyRelu>({{in(0), [](auto& b) { return call(LeakyReluBackward{b.op.negative_slope}, b.grad(), b.in(0)); }}});
  derive<NanToNum>(
      {{in(0), [](auto& b) { return where(b.in(0).abs() <= b.op.largest, b.grad(), 0); }}});
  derive<Elu>({{in(0), elu_gradient}});
  derive<Softplus>({{in(0), softplus_gradient}});
  derive<LogSigmoid>({{in(0), [](auto& b) { return b.grad() * (-b.in(0)).sigmoid(); }}});
  derive<Clamp>({{in(0), clamp_gradient}});
  derive<AddScalar>({{{}, unchanged}});
  derive<SubScalar>({{{}, unchanged}});
  derive<RemainderScalar>({{{}, unchanged}});
  derive<MulScalar>({{{}, [](auto& b) { return b.grad() * b.op.other; }}});
  derive<DivScalar>({{{}, [](auto& b) { return b.grad() / b.op.other; }}});
  derive<PowScalar>({{in(0), power_gradient}});
  derive_unary_steps<Sign, Floor, Ceil, Round, LogicalNot, EqScalar, NeScalar, LtScalar, LeScalar, GtScalar, GeScalar>();
}

void install_binary_and_ternary() {
  derive<Add>({{{}, unchanged}, {{}, [](auto& b) { return scaled(b.grad(), b.op.alpha); }}});
  derive<Sub>({{{}, unchanged}, {{}, [](auto& b) { return b.grad() * -b.op.alpha.toDouble(); }}});
  derive<Mul>({{in(1), [](auto& b) { return b.grad() * b.in(1); }},
               {in(0), [](auto& b) { return b.grad() * b.in(0); }}});
  derive<Div>({{in(1), [](auto& b) { return b.grad() / b.in(1); }},
               {in(0) | in(1), [](auto& b) { return divisor_gradient(b, 0); }}});
  derive<DivMode>({{in(1), [](auto& b) { return b.op.rounding_mode ? b.zeros(0) : b.grad() / b.in(1); }},
                   {in(0) | in(1), [](auto& b) { return b.op.rounding_mode ? b.zeros(1) : divisor_gradient(b, 0); }}});
  derive<Remainder>({{{}, unchanged},
                     {in(0) | in(1), [](auto& b) { return -b.grad() * b.in(0).div(b.in(1), "floor"); }}});
  derive<Pow>({{in(0) | in(1), base_gradient}, {in(0) | in(1) | out(0), exponent_gradient}});
  derive<Maximum>({{in(0) | in(1), [](auto& b) { return winner_gradient(b, b.in(0) < b.in(1)); }},
                   {in(0) | in(1), [](auto& b) { return winner_gradient(b, b.in(0) > b.in(1)); }}});
  derive<Minimum>({{in(0) | in(1), [](auto& b) { return winner_gradient(b, b.in(0) > b.in(1)); }},
                   {in(0) | in(1), [](auto& b) { return winner_gradient(b, b.in(0) < b.in(1)); }}});
  derive<Lerp>({{{}, [](auto& b) { return scaled(b.grad(), 1 - b.op.weight.toDouble()); }},
                {{}, [](auto& b) { return scaled(b.grad(), b.op.weight); }}});
  derive<LerpEach>({{in(2), [](auto& b) { return b.grad() * (1 - b.in(2)); }},
                    {in(2), [](auto& b) { return b.grad() * b.in(2); }},
                    {in(0) | in(1), [](auto& b) { return b.grad() * (b.in(1) - b.in(0)); }}});
  derive<Huber>({{in(0) | in(1), huber_gradient<1>}, {in(0) | in(1), huber_gradient<-1>}});
  derive<LogisticLoss>({{in(0) | in(1), [](auto& b) { return b.grad() * (b.in(0).sigmoid() - b.in(1)); }},
                        {in(0), [](auto& b) { return b.grad() * -b.in(0); }}});
  derive<Prelu>({{in(0) | in(1), [](auto& b) { return b.grad() * where(b.in(0) > 0, 1, b.in(1)); }},
                 {in(0), [](auto& b) { return b.grad() * where(b.in(0) > 0, 0, b.in(0)); }}});
  derive<MaskedFill>({{in(1), [](auto& b) { return b.grad().masked_fill(b.in(1), 0); }}});
  derive<Where>({{},
                 {in(0), [](auto& b) { return where(b.in(0), b.grad(), 0); }},
                 {in(0), [](auto& b) { return where(b.in(0), 0, b.grad()); }}});
  derive<Addcmul>({{{}, unchanged},
                   {in(2), [](auto& b) { return scaled(b.grad() * b.in(2), b.op.value); }},
                   {in(1), [](auto& b) { return scaled(b.grad() * b.in(1), b.op.value); }}});
  derive<Addcdiv>({{{}, unchanged},
                   {in(2), [](auto& b) { return scaled(b.grad() / b.in(2), b.op.value); }},
                   {in(1) | in(2), [](auto& b) { return scaled(divisor_gradient(b, 1), b.op.value); }}});
  derive_binary_steps<Eq, Ne, Lt, Le, Gt, Ge, LogicalAnd, LogicalOr>();
}

// Each of these operators is its first operand times a function of its second.
template <class Op>
void derive_backward(Partial<Op> of_second) {
  derive<Op>({{in(1), [](auto& b) { return call(b.op, b.grad(), b.in(1)); }}, of_second});
}

void install_second_order() {
  constexpr Slots both = in(0) | in(1);
  derive_backward<TanhBackward>({both, [](auto& b) { return b.grad() * b.in(0) * (b.in(1) * -2); }});
  derive_backward<SigmoidBackward>({both, [](auto& b) { return b.grad() * b.in(0) * (1 - b.in(1) * 2); }});
  derive_backward<SiluBackward>({both, [](auto& b) { return b.grad() * b.in(0) * silu_curvature(b.in(1)); }});
  derive_backward<GeluBackward>({both, [](auto& b) { return b.grad() * b.in(0) * gelu_curvature(b.in(1), b.op.approximate); }});
  derive_backward<HardswishBackward>({both, [](auto& b) { return call(HardtanhBackward{-3, 3}, b.grad() * b.in(0) / 3, b.in(1)); }});
  derive_backward<HardtanhBackward>({{}, flat<1>});
  derive<HuberBackward>({{in(1) | in(2), [](auto& b) { return call(b.op, b.grad(), b.in(1), b.in(2)); }},
                         {both | in(2), huber_curvature<1>},
                         {both | in(2), huber_curvature<-1>}});
  derive_backward<ThresholdBackward>({{}, flat<1>});
  derive_backward<LeakyReluBackward>({{}, flat<1>});
}
// clang-format on

}  // namespace

void install_pointwise() {
  install_unary();
  install_binary_and_ternary();
  install_second_order();
}

}  // namespace limpid::autograd
