// What all optimisers share. A float16 or bfloat16 parameter is updated as a float32 copy, with
// float32 state, and rounded once: in float16, `eps` and most squared gradients are zero.
#include <limpid/optim/optim.h>

#include <limpid/dispatch/keys.h>
#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "autograd/widened.h"
#include "core/check.h"
#include "core/out_of_memory.h"
#include "dispatch/handlers.h"
#include "optim/options.h"

#include <algorithm>
#include <unordered_set>

namespace limpid::optim {
namespace {

int64_t working_bytes(const Tensor& parameter) {
  return parameter.numel() * std::max(parameter.element_size(), element_size(kFloat32));
}

// The most that updating one parameter holds at once: two temporaries, and the converted copies.
int64_t temporary_bytes(const Tensor& parameter, const Tensor& grad) {
  const int copies = detail::is_half(parameter.dtype()) ? 2 : grad.dtype() != parameter.dtype();
  return (2 + copies) * working_bytes(parameter);
}

// The allocator rounds a block up by an eighth, and a large one to a huge page.
int64_t with_rounding(int64_t bytes) {
  return bytes + bytes / 8 + std::min<int64_t>(bytes, 8 << 20);
}

}  // namespace

Parameters::Parameters(const std::vector<Tensor>& list) {
  for (const Tensor& tensor : list) named.emplace(std::to_string(named.size()), tensor);
}

Optimizer::Optimizer(const char* name, const Parameters& parameters, double lr) {
  require_range(name, "lr", lr);
  with_op_name(name, [&] {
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
  const NoGradGuard no_grad;
  for (Entry& entry : entries_) {
    const Tensor state = initial(autograd::widened(entry.parameter));
    state_[entry.name + "." + suffix] = entry.state.emplace_back(state);
  }
}

void Optimizer::step() {
  const NoGradGuard no_grad;
  int64_t temporaries = 0, rewritten = 0;
  for (const auto& [name, parameter, state] : entries_) {
    const Tensor& grad = parameter.grad();
    if (!grad.defined()) continue;
    if (grad.sizes() != parameter.sizes()) {
      throw Error("step", text("expected the grad of `{}` to have sizes {}, got {}", name,
                               parameter.sizes(), grad.sizes()));
    }
    if (parameter.is_meta() || detail::thread_state.is_active(Key::Meta)) continue;
    temporaries = std::max(temporaries, temporary_bytes(parameter, grad));
    rewritten += parameter.nbytes();
    for (const Tensor& tensor : state) rewritten += tensor.nbytes();
  }
  // Any out-of-memory error must come before the first write. Under a guard, each written tensor
  // may need new memory until the guard ends.
  const int64_t needed = temporaries + (detail::thread_state.scope != 0 ? rewritten : 0);
  const auto reserve =
      with_op_name("step", [&] { return detail::MemoryReserve(with_rounding(needed)); });
  for (const Entry& entry : entries_) {
    const Tensor& grad = entry.parameter.grad();
    if (!grad.defined()) continue;
    if (detail::is_half(entry.parameter.dtype())) {
      const Entry wide{entry.name, entry.parameter.to(kFloat32), entry.state};
      update(wide, grad.to(kFloat32));
      entry.parameter.copy_(wide.parameter);
    } else {
      update(entry, grad.to(entry.parameter.dtype()));
    }
  }
}

void Optimizer::zero_grad(bool set_to_none) {
  const NoGradGuard no_grad;
  for (const Entry& entry : entries_) {
    if (set_to_none) {
      // Does not read `grad`, so a captured step is valid whether or not there is one yet.
      autograd::accumulator_of(detail::stand_in(entry.parameter)).reset(Tensor());
    } else if (Tensor& grad = entry.parameter.mutable_grad(); grad.defined()) {
      if (grad.requires_grad()) grad = grad.detach();
      grad.zero_();
    }
  }
}

void Optimizer::load_state(const NamedTensors& saved) {
  with_op_name("load_state", [&] {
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

}  // namespace limpid::optim
