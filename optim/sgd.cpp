// Stochastic gradient descent, with momentum.
#include <limpid/optim/optim.h>

#include <limpid/ops/functions.h>
#include "optim/options.h"

namespace limpid::optim {

SGD::SGD(const Parameters& parameters, const SGDOptions& options)
    : Optimizer("SGD", parameters, options.lr), options_(options) {
  require_range("SGD", "momentum", options.momentum);
  require_range("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) throw Error("SGD", "nesterov needs a momentum");
  if (options.momentum != 0)
    add_state("momentum_buffer", [](const Tensor& parameter) { return zeros_like(parameter); });
}

void SGD::update(const Entry& entry, const Tensor& grad) const {
  const auto& [initial_lr, momentum, weight_decay, nesterov] = options_;
  Tensor direction = weight_decay != 0 ? grad.add(entry.parameter, weight_decay) : grad;
  if (momentum != 0) {
    const Tensor& velocity = entry.state[0].mul_(momentum).add_(direction);
    direction = nesterov ? direction.add(velocity, momentum) : velocity;
  }
  entry.parameter.addcmul_(direction, lr(), -1);
}

}  // namespace limpid::optim
