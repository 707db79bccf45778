// Calls a module with other tensors. Its members are handles on the same tensors as its registry,
// so those tensors themselves are exchanged, and changed back afterwards.
#include <limpid/graph/transforms.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "functionalize/scope.h"

#include <algorithm>

namespace limpid {
namespace {

void exchange_contents(const Tensor& first, const Tensor& second) {
  detail::TensorImpl &a = *first.impl(), &b = *second.impl();
  const Spec spec = a.spec();
  auto storage = a.shared_storage();
  a.rebind(b.spec(), b.shared_storage());
  b.rebind(spec, std::move(storage));
  std::swap(a.own_keys, b.own_keys);
  std::swap(a.viewed_without_grad, b.viewed_without_grad);
  std::swap(a.base, b.base);
  std::swap(a.autograd, b.autograd);
  std::swap(a.functional, b.functional);
  for (const Tensor* each : {&first, &second}) {
    if (auto* wrapper = detail::functional::wrapper_of(*each)) wrapper->tensor = each->impl();
  }
}

// As a `state_dict` has for tied weights.
bool is_same_data(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && a.spec() == b.spec() && !a.requires_grad() && !b.requires_grad();
}

}  // namespace

detail::Substitution::Substitution(const NamedTensors& own, const NamedTensors& values) {
  with_op_name("functional_call", [&] {
    for (const auto& [name, value] : values) {
      const auto found = own.find(name);
      require(found != own.end(), "the module has no parameter or buffer `{}`", name);
      const Tensor& slot = found->second;
      require(value.sizes() == slot.sizes(), "expected `{}` to have sizes {}, got {}", name,
              slot.sizes(), value.sizes());
      const auto tied = std::ranges::find_if(
          swapped_, [&](const auto& each) { return each.first.is_same(slot); });
      require(tied == swapped_.end() || is_same_data(tied->second, value),
              "`{}` is tied to another of the tensors; give only one of them", name);
      if (tied != swapped_.end() || value.is_same(slot)) continue;
      const Tensor& alias = swapped_.emplace_back(slot, value.alias()).second;
      // The base may be another of the module's tensors, which is about to change.
      if (std::ranges::any_of(own, [&](const auto& each) {
            return each.second.impl() == alias.impl()->base.get();
          }))
        alias.impl()->base = nullptr;
    }
  });
  for (const auto& [slot, value] : swapped_) exchange_contents(slot, value);
}

detail::Substitution::~Substitution() {
  for (const auto& [slot, original] : swapped_) exchange_contents(slot, original);
}

NamedTensors func::stack_state(const std::vector<NamedTensors>& states) {
  return with_op_name("stack_state", [&] {
    require(!states.empty(), "expected at least one module's state");
    NamedTensors stacked;
    for (const auto& entry : states[0]) {
      const std::string& name = entry.first;
      std::vector<Tensor> rows;
      for (const NamedTensors& state : states) {
        require(state.size() == states[0].size() && state.contains(name),
                "expected the same names in each state");
        rows.push_back(state.at(name));
      }
      stacked[name] = stack(rows);
    }
    return stacked;
  });
}

}  // namespace limpid
