#include <limpid/autograd/optim.h>

#include <limpid/dispatch/functions.h>
#include <limpid/dispatch/keys.h>
#include "autograd/history.h"
#include "core/check.h"
#include "dispatch/handlers.h"

#include <cmath>
#include <unordered_set>

namespace limpid::optim {
namespace {

void require_range(const char* optimizer, const char* option, double value,
                   double below = HUGE_VAL) {
  if (value >= 0 && value < below) return;
  throw Error(optimizer,
              text("expected {} to be at least 0 and below {}, got {}", option, below, value));
}

Tensor blank(const Tensor& parameter) { return zeros_like(parameter); }

}  // namespace

Parameters::Parameters(const std::vector<Tensor>& list) {
  for (const Tensor& tensor : list) named.emplace(std::to_string(named.size()), tensor);
}

Optimizer::Optimizer(const char* name, const Parameters& parameters, double lr) {
  require_range(name, "lr", lr);
  blaming(name, [&] {
    require(!parameters.named.empty(), "expected at least one parameter");
    std::unordered_set<const detail::TensorImpl*> seen;
    for (const auto& [key, parameter] : parameters.named) {
      require(parameter.defined() && parameter.is_leaf(),
              "expected `{}` to be a leaf tensor; use detach().requires_grad_()", key);
      if (seen.insert(parameter.impl()).second) entries_.push_back({key, parameter});
    }
  });
  state_["lr"] = lr_ = scalar_tensor(lr, kFloat64);
}

void Optimizer::add_state(const std::string& suffix, Tensor (*initial)(const Tensor&)) {
  for (Entry& entry : entries_) {
    state_[entry.name + "." + suffix] = entry.state.emplace_back(initial(entry.parameter));
  }
}

void Optimizer::step() {
  const NoGradGuard no_grad;
  for (const Entry& entry : entries_) {
    const Tensor& grad = entry.parameter.grad();
    if (grad.defined() && grad.sizes() != entry.parameter.sizes()) {
      throw Error("step", text("expected the grad of `{}` to have sizes {}, got {}", entry.name,
                               entry.parameter.sizes(), grad.sizes()));
    }
  }
  for (const Entry& entry : entries_) {
    if (const Tensor& grad = entry.parameter.grad(); grad.defined()) update(entry, grad);
  }
}

void Optimizer::zero_grad(bool set_to_none) {
  const NoGradGuard no_grad;
  for (const Entry& entry : entries_) {
    if (set_to_none) {
      // Unseen, so that a captured step holds whether or not there is a gradient yet.
      autograd::accumulator_of(detail::stand_in(entry.parameter)).reset(Tensor());
    } else if (Tensor& grad = entry.parameter.mutable_grad(); grad.defined()) {
      if (grad.requires_grad()) grad = grad.detach();
      grad.zero_();
    }
  }
}

void Optimizer::load_state(const NamedTensors& saved) {
  blaming("load_state", [&] {
    for (const auto& entry : saved) {
      require(state_.contains(entry.first), "this optimiser has no state named `{}`", entry.first);
    }
    for (const auto& [name, own] : state_) {
      const auto found = saved.find(name);
      require(found != saved.end() && found->second.defined(), "expected a tensor named `{}`",
              name);
      require(own.device() == kMeta || found->second.device() != kMeta,
              "expected `{}` to have elements, got a Meta tensor", name);
      require(found->second.sizes() == own.sizes(), "expected `{}` to have sizes {}, got {}", name,
              own.sizes(), found->second.sizes());
    }
  });
  const NoGradGuard no_grad;
  for (const auto& [name, own] : state_) own.copy_(saved.at(name));
}

SGD::SGD(const Parameters& parameters, const SGDOptions& options)
    : Optimizer("SGD", parameters, options.lr), options_(options) {
  require_range("SGD", "momentum", options.momentum);
  require_range("SGD", "weight_decay", options.weight_decay);
  if (options.nesterov && options.momentum == 0) throw Error("SGD", "nesterov needs a momentum");
  if (options.momentum != 0) add_state("momentum_buffer", blank);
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

AdamW::AdamW(const Parameters& parameters, const AdamWOptions& options)
    : Optimizer("AdamW", parameters, options.lr), options_(options) {
  require_range("AdamW", "beta1", options.beta1, 1);
  require_range("AdamW", "beta2", options.beta2, 1);
  require_range("AdamW", "eps", options.eps);
  require_range("AdamW", "weight_decay", options.weight_decay);
  add_state("step", [](const Tensor&) { return zeros({}, kFloat64); });
  add_state("exp_avg", blank);
  add_state("exp_avg_sq", blank);
}

void AdamW::update(const Entry& entry, const Tensor& grad) const {
  const auto& [initial_lr, beta1, beta2, eps, weight_decay] = options_;
  const Tensor &step = entry.state[0], &mean = entry.state[1], &square = entry.state[2];
  step.add_(1);
  if (weight_decay != 0) entry.parameter.mul_(rsub(lr(), 1, weight_decay));
  mean.lerp_(grad.to(mean.dtype()), 1 - beta1);
  square.mul_(beta2).addcmul_(grad, grad, 1 - beta2);
  // Both averages start at zero, and so fall short by a factor of 1 - beta^step.
  const Tensor spread = square.sqrt().div_((1 - pow(beta2, step)).sqrt()).add_(eps);
  div_out(spread, mean, spread);
  entry.parameter.addcmul_(spread, lr() / (1 - pow(beta1, step)), -1);
}

}  // namespace limpid::optim
