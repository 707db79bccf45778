#include "case.h"

#include <algorithm>
#include <map>

namespace limpid::conformance {
namespace {

using Scope = std::map<std::string, Tensor>;

Tensors look_up(const Scope& scope, const std::vector<std::string>& names) {
  Tensors tensors;
  for (const std::string& name : names) tensors.push_back(name.empty() ? Tensor() : scope.at(name));
  return tensors;
}

Argument evaluate(const Term& term, const Scope& scope) {
  if (term.names.empty()) return term.constant;
  const Tensors tensors = look_up(scope, term.names);
  return term.is_list ? Argument(tensors) : Argument(tensors[0]);
}

void run_step(const Step& step, Device device, Scope& scope) {
  Arguments arguments;
  for (const Term& term : step.arguments) arguments.push_back(evaluate(term, scope));
  const AutoGradMode mode(GradMode::is_enabled() && !step.no_grad);
  Tensors results = call_by_name(step.op, arguments);
  // A factory's schema has no device.
  if (std::ranges::all_of(step.arguments, [](const Term& term) { return term.names.empty(); })) {
    for (Tensor& result : results) result = result.to(device);
  }
  for (std::size_t i = 0; i < std::min(results.size(), step.results.size()); ++i) {
    scope[step.results[i]] = results[i];
  }
}

Tensor weighted_sum(const Tensor& tensor) {
  const Tensor weights = arange(tensor.numel(), tensor.device()).remainder(5) + 1;
  return (tensor * weights.reshape(tensor.sizes()).to(tensor.dtype())).sum().to(kFloat64);
}

}  // namespace

Inputs Case::make_inputs() const {
  Inputs inputs;
  for (const Storage& storage : storages) {
    const Tensor leaf = tensor(storage.data, dtype(storage.dtype).device(device));
    if (storage.requires_grad) leaf.requires_grad_();
    inputs.has_gradients |= storage.requires_grad;
    inputs.leaves.push_back(leaf);
    inputs.flats.push_back(leaf.clone());
  }
  for (const Window& spec : windows) {
    Tensor& flat = inputs.flats.at(spec.storage);
    Tensor window =
        flat.as_strided(spec.geometry.sizes, spec.geometry.strides, spec.geometry.offset);
    const bool alone = std::ranges::count(windows, spec.storage, &Window::storage) == 1;
    if (alone && window.is_contiguous() && window.numel() == flat.numel()) {
      // A whole storage is handed over as a plain tensor, as a user would have it.
      window = window.clone();
      flat = window.view({-1});
    }
    inputs.windows.push_back(window);
  }
  return inputs;
}

Inputs Case::make_other_inputs() const {
  Case other{.storages = storages, .windows = windows};
  for (Storage& storage : other.storages) {
    for (Scalar& element : storage.data) element = !element.toBool();
  }
  return other.make_inputs();
}

Program Case::program() const {
  return [this](const Tensors& inputs) {
    Scope scope;
    for (std::size_t i = 0; i < windows.size(); ++i) scope[windows[i].name] = inputs.at(i);
    for (const Step& step : steps) run_step(step, device, scope);
    return look_up(scope, outputs);
  };
}

void run_backward(const Inputs& inputs, const Tensors& outputs) {
  Tensor total;
  for (const Tensors* group : {&outputs, &inputs.flats}) {
    for (const Tensor& term : *group) {
      if (!term.requires_grad()) continue;
      total = total.defined() ? total + weighted_sum(term) : weighted_sum(term);
    }
  }
  if (total.defined()) total.backward();
}

}  // namespace limpid::conformance
