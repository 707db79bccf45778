// Adam with decoupled weight decay.
#include <limpid/optim/optim.h>

#include <limpid/ops/functions.h>
#include "optim/options.h"

namespace limpid::optim {

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options)
    : Optimizer("AdamW", parameters, options.lr), options_(options) {
  require_range("AdamW", "beta1", options.beta1, 1);
  require_range("AdamW", "beta2", options.beta2, 1);
  require_range("AdamW", "eps", options.eps);
  require_range("AdamW", "weight_decay", options.weight_decay);
  add_state("step", [](const Tensor&) { return zeros({}, kFloat64); });
  for (const char* name : {"exp_avg", "exp_avg_sq"}) {
    add_state(name, [](const Tensor& parameter) { return zeros_like(parameter); });
  }
}

void AdamW::update(const Entry& entry, const Tensor& grad) const {
  const auto& [initial_lr, beta1, beta2, eps, weight_decay] = options_;
  const Tensor &step = entry.state[0], &mean = entry.state[1], &square = entry.state[2];
  step.add_(1);
  if (weight_decay != 0) entry.parameter.mul_(rsub(lr(), 1, weight_decay));
  mean.lerp_(grad, 1 - beta1);
  square.mul_(beta2).addcmul_(grad, grad, 1 - beta2);
  // Both averages start at zero, and so fall short by a factor of 1 - beta^step.
  const Tensor spread = square.sqrt().div_((1 - pow(beta2, step)).sqrt()).add_(eps);
  div_out(spread, mean, spread);
  entry.parameter.addcmul_(spread, lr() / (1 - pow(beta1, step)), -1);
}

}  // namespace limpid::optim
