// Tensor's methods that concern gradients, except `backward`.
#include "autograd/history.h"
#include "core/check.h"
#include "dispatch/handlers.h"

namespace limpid {

using namespace autograd;

namespace {

Tensor resolved(const char* method, const Tensor& tensor) {
  if (!tensor.defined()) throw Error(method, "expected a tensor, got an undefined one");
  return detail::stand_in(tensor);
}

Edge required_history(const char* method, const Tensor& tensor) {
  Edge edge = history(tensor);
  if (!edge) throw Error(method, "expected a tensor that requires a gradient");
  return edge;
}

}  // namespace

bool Tensor::requires_grad() const { return needs_gradient(resolved("requires_grad", *this)); }

bool Tensor::is_leaf() const {
  const Tensor self = resolved("is_leaf", *this);
  return !needs_gradient(self) || is_tracked_leaf(self);
}

const Tensor& Tensor::requires_grad_(bool on) const {
  const Tensor self = resolved("requires_grad_", *this);
  if (on == needs_gradient(self)) return *this;
  with_op_name("requires_grad_", [&] {
    require(is_floating_point(), "expected a floating-point tensor, got {}", dtype());
    require(self.is_leaf(), "only a leaf can stop requiring a gradient; use detach");
  });
  (on ? make_leaf : drop_history)(self);
  return *this;
}

const Tensor& Tensor::detach_() const {
  const Tensor self = resolved("detach_", *this);
  if (base_of(self) != nullptr) throw Error("detach_", "cannot detach a view in place; use detach");
  drop_history(self);
  return *this;
}

void Tensor::set_data(const Tensor& new_data) const {
  const Tensor self = resolved("set_data", *this);
  with_op_name("set_data", [&] {
    const NoGradGuard no_grad;
    require(new_data.is_floating_point() || !needs_gradient(self),
            "expected floating-point data for a tensor that requires a gradient, got {}",
            new_data.dtype());
    const Tensor data = new_data.detach();
    if (data.dtype() != dtype() || data.device() != device()) {
      require(!detail::thread_state.is_active(Key::Capture),
              "cannot change a tensor's dtype or device while a graph is captured; do that before");
      // `set_` changes neither, but is still needed to tell a guard of the new storage.
      impl_->rebind(data.spec(), data.impl()->shared_storage());
      impl_->base = nullptr;
    }
    set_(data);
    // This marks the new storage as one that autograd watches.
    if (is_tracked_leaf(self)) make_leaf(self);
  });
}

const Tensor& Tensor::grad() const { return gradient_of(resolved("grad", *this)); }

Tensor& Tensor::mutable_grad() const {
  return accumulator_of(resolved("mutable_grad", *this)).gradient();
}

const GradFn* Tensor::grad_fn() const {
  return is_leaf() ? nullptr : history(detail::stand_in(*this)).node.get();
}

void Tensor::retain_grad() const {
  const Tensor self = resolved("retain_grad", *this);
  const Edge edge = required_history("retain_grad", self);
  TensorState& state = state_of(self);
  if (is_tracked_leaf(self) || state.retains_grad) return;
  accumulator_of(self).open = true;
  state.retains_grad = true;
  observers_of(*edge.node).retainers.push_back({edge.output, state.accumulator});
}

bool Tensor::retains_grad() const {
  const TensorState* state = find_state(*resolved("retains_grad", *this).impl());
  return state != nullptr && state->retains_grad;
}

unsigned Tensor::add_hook(Hook hook) const {
  const Tensor self = resolved("register_hook", *this);
  const Edge edge = required_history("register_hook", self);
  auto& hooks = state_of(self).hooks;
  hooks.push_back(std::make_shared<RemovableHook>(RemovableHook{std::move(hook)}));
  observers_of(*edge.node).hooks.push_back({edge.output, hooks.back()});
  if (detail::thread_state.is_active(Key::Capture)) capture_hooks.on_new_hook(hooks.back());
  return hooks.size() - 1;
}

void Tensor::remove_hook(unsigned number) const {
  TensorState& state = state_of(resolved("remove_hook", *this));
  if (number >= state.hooks.size() || !state.hooks[number]) {
    throw Error("remove_hook", text("this tensor has no hook number {}", number));
  }
  std::exchange(state.hooks[number], nullptr)->removed = true;
  if (!state.history) return;
  std::erase_if(observers_of(*state.history.node).hooks,
                [](const auto& on) { return on.observer->removed; });
}

}  // namespace limpid
