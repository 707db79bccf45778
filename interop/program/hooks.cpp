#include "interop/program/hooks.h"

#include "autograd/history.h"
#include "core/check.h"

#include <unordered_set>

namespace limpid::detail {
namespace {

// For each slot, its tensor if the program closes over it or over a view of it.
std::vector<Tensor> held_by_slot(const Program& program) {
  std::vector<Tensor> held(program.plan.slots.size());
  for (const auto& [kind, from, slot] : program.plan.routes) {
    if (slot == Plan::kNone) continue;
    if (kind == Plan::Route::Kind::Held) held[slot] = program.held[from].tensor;
    if (kind == Plan::Route::Kind::BaseOf && held[from].defined()) {
      held[slot] = Tensor(held[from].impl()->base);
    }
  }
  return held;
}

void require_no_hook(const Tensor& tensor, const char* prefix, const std::string& name) {
  require(autograd::hooks_of(tensor).empty(),
          "{}`{}` has a gradient hook, which a file cannot hold; remove it while you save, or "
          "export for inference under a NoGradGuard",
          prefix, name);
}

}  // namespace

void require_no_lost_hooks(const Program& program) {
  const Plan& plan = program.plan;
  const std::vector<Tensor> held = held_by_slot(program);
  std::unordered_set<const TensorImpl*> slots;
  for (const Tensor& tensor : held) slots.insert(tensor.impl());
  std::vector<bool> is_target(plan.tensor_count);
  for (const Plan::Target& target : plan.targets) is_target[target.tensor] = true;

  for (std::size_t i = 0; i < held.size(); ++i) {
    if (!held[i].defined()) continue;
    const Plan::Slot& slot = plan.slots[i];
    const bool is_in_graph = slot.hooks != Plan::kNone;
    require(!is_in_graph || has_captured_hooks(program, i, held[i]),
            "the hooks of `{}` have changed since the export; export the function again",
            slot.name);
    if (!is_target[i] && (is_in_graph || !plan.grad_enabled)) continue;
    require_no_hook(held[i], "", slot.name);
    const Tensor base(held[i].impl()->base);
    if (base.defined() && !slots.contains(base.impl()) && autograd::needs_gradient(held[i])) {
      require_no_hook(base, "the base of ", slot.name);
    }
  }
}

}  // namespace limpid::detail
