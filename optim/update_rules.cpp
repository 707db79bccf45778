// The state and the update of each optimiser that works element by element.
#include <limpid/optim/optim.h>

#include <limpid/ops/functions/pointwise.h>

#include <cmath>

namespace limpid::optim {
namespace {

Tensor with_decay(const Tensor& grad, const Tensor& parameter, double weight_decay) {
  return weight_decay != 0 ? grad.add(parameter, weight_decay) : grad;
}

// beta^step - 1. Computed with `pow`, it would keep only four digits of float32 for beta = 0.999.
Tensor power_less_one(double beta, const Tensor& step) { return (step * std::log(beta)).expm1_(); }

std::vector<Slot> adam_slots(bool amsgrad) {
  std::vector<Slot> slots{{"step"}, {"exp_avg"}, {"exp_avg_sq"}};
  if (amsgrad) slots.push_back({"max_exp_avg_sq"});
  return slots;
}

void adam_update(const Tensor& parameter, const Tensor& grad, const Tensor& lr,
                 const ParameterState& state, const auto& options) {
  const auto [beta1, beta2] = options.betas();
  const Tensor& step = state["step"].add_(1);
  const Tensor& mean = state["exp_avg"].lerp_(grad, 1 - beta1);
  const Tensor* square = &state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, 1 - beta2);
  if (options.amsgrad())
    square = &maximum_out(state["max_exp_avg_sq"], state["max_exp_avg_sq"], *square);
  // Both averages start at zero, and so fall short by a factor of 1 - beta^step.
  const Tensor spread =
      square->sqrt().div_(power_less_one(beta2, step).neg_().sqrt_()).add_(options.eps());
  parameter.addcmul_(div_out(spread, mean, spread), lr / power_less_one(beta1, step));
}

}  // namespace

SGD::SGD(const Parameters& parameters, const SGDOptions& defaults)
    : ElementwiseOptimizer("SGD", parameters, defaults.clone()) {
  prepare_state();
}

std::vector<Slot> SGD::slots(const OptimizerOptions& options) const {
  const auto& own = static_cast<const SGDOptions&>(options);
  if (own.momentum() == 0) return {};
  if (own.dampening() == 0) return {{"momentum_buffer"}};
  return {{"step"}, {"momentum_buffer"}};
}

void SGD::update(const Update& update) const {
  const auto& options = static_cast<const SGDOptions&>(update.options);
  Tensor direction = with_decay(update.grad, update.parameter, options.weight_decay());
  if (options.momentum() != 0) {
    const Tensor& velocity = update.state["momentum_buffer"].mul_(options.momentum());
    if (options.dampening() == 0) {
      velocity.add_(direction);
    } else {  // The first gradient is not dampened.
      velocity.addcmul_(direction, rsub(update.state["step"].clamp_max(1), 1, options.dampening()));
      update.state["step"].add_(1);
    }
    direction = options.nesterov() ? direction.add(velocity, options.momentum()) : velocity;
  }
  update.parameter.addcmul_(direction, update.lr, -1);
}

Adam::Adam(const Parameters& parameters, const AdamOptions& defaults)
    : ElementwiseOptimizer("Adam", parameters, defaults.clone()) {
  prepare_state();
}

std::vector<Slot> Adam::slots(const OptimizerOptions& options) const {
  return adam_slots(static_cast<const AdamOptions&>(options).amsgrad());
}

void Adam::update(const Update& update) const {
  const auto& options = static_cast<const AdamOptions&>(update.options);
  const Tensor grad = with_decay(update.grad, update.parameter, options.weight_decay());
  adam_update(update.parameter, grad, update.lr, update.state, options);
}

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& defaults)
    : ElementwiseOptimizer("AdamW", parameters, defaults.clone()) {
  prepare_state();
}

std::vector<Slot> AdamW::slots(const OptimizerOptions& options) const {
  return adam_slots(static_cast<const AdamWOptions&>(options).amsgrad());
}

void AdamW::update(const Update& update) const {
  const auto& options = static_cast<const AdamWOptions&>(update.options);
  if (options.weight_decay() != 0)
    update.parameter.mul_(rsub(update.lr, 1, options.weight_decay()));
  adam_update(update.parameter, update.grad, update.lr, update.state, options);
}

RMSprop::RMSprop(const Parameters& parameters, const RMSpropOptions& defaults)
    : ElementwiseOptimizer("RMSprop", parameters, defaults.clone()) {
  prepare_state();
}

std::vector<Slot> RMSprop::slots(const OptimizerOptions& options) const {
  const auto& own = static_cast<const RMSpropOptions&>(options);
  std::vector<Slot> slots{{"square_avg"}};
  if (own.centered()) slots.push_back({"grad_avg"});
  if (own.momentum() > 0) slots.push_back({"momentum_buffer"});
  return slots;
}

void RMSprop::update(const Update& update) const {
  const auto& options = static_cast<const RMSpropOptions&>(update.options);
  const double alpha = options.alpha();
  const Tensor grad = with_decay(update.grad, update.parameter, options.weight_decay());
  const Tensor& square = update.state["square_avg"].mul_(alpha).addcmul_(grad, grad, 1 - alpha);
  Tensor spread;
  if (options.centered()) {
    const Tensor& mean = update.state["grad_avg"].mul_(alpha).add_(grad, 1 - alpha);
    spread = square.addcmul(mean, mean, -1).sqrt_();
  } else {
    spread = square.sqrt();
  }
  const Tensor* direction = &div_out(spread, grad, spread.add_(options.eps()));
  if (options.momentum() > 0) {
    direction = &update.state["momentum_buffer"].mul_(options.momentum()).add_(*direction);
  }
  update.parameter.addcmul_(*direction, update.lr, -1);
}

Adagrad::Adagrad(const Parameters& parameters, const AdagradOptions& defaults)
    : ElementwiseOptimizer("Adagrad", parameters, defaults.clone()) {
  prepare_state();
}

// As in libtorch, a group's own initial value is not used.
std::vector<Slot> Adagrad::slots(const OptimizerOptions&) const {
  return {{"step"},
          {"sum", static_cast<const AdagradOptions&>(defaults()).initial_accumulator_value()}};
}

void Adagrad::update(const Update& update) const {
  const auto& options = static_cast<const AdagradOptions&>(update.options);
  const Tensor grad = with_decay(update.grad, update.parameter, options.weight_decay());
  const Tensor lr = update.lr / (update.state["step"] * options.lr_decay()).add_(1);
  update.state["step"].add_(1);
  const Tensor spread = update.state["sum"].addcmul_(grad, grad).sqrt().add_(options.eps());
  update.parameter.addcmul_(div_out(spread, grad, spread), lr, -1);
}

}  // namespace limpid::optim
