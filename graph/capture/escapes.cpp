#include "graph/capture/escapes.h"

#include "core/check.h"
#include "graph/capture/tracer.h"

namespace limpid::detail {
namespace {

constinit thread_local EscapeCheck* innermost = nullptr;

// Graphs hold such tensors, and passes assign to them.
bool is_plain_meta(const TensorImpl& tensor) {
  const KeySet keys(tensor.keys());
  return keys.has(Key::Meta) && !keys.has(Key::Functionalize) && !keys.has(Key::Capture);
}

}  // namespace

EscapeCheck::EscapeCheck() : outer_(std::exchange(innermost, this)) { variable_observer = observe; }

EscapeCheck::~EscapeCheck() {
  restore_variables();
  inside_.clear();
  innermost = outer_;
  if (outer_ == nullptr) variable_observer = nullptr;
}

void EscapeCheck::observe(Tensor& variable, VariableEvent event) noexcept {
  if (event == VariableEvent::Destroyed) {
    for (EscapeCheck* check = innermost; check != nullptr; check = check->outer_) {
      // Freeing the saved tensor destroys other variables, so the table must be consistent by then.
      if (!check->variables_.empty()) check->variables_.extract(&variable);
    }
    return;
  }
  // Assignments beneath the Capture key are the library's, not the user's.
  if (!thread_state.is_active(Key::Capture)) return;
  const bool assigns = event == VariableEvent::Assigned;
  if (!assigns && !variable.defined()) return;
  for (EscapeCheck* check = innermost; check != nullptr; check = check->outer_) {
    if (check->tracer_ == nullptr) continue;
    // A variable that holds a traced tensor was either created during the trace, or is recorded.
    if (variable.defined() && check->tracer_->owns(variable)) return;
    Saved saved{Ref<TensorImpl>::share(variable.impl())};
    check->variables_.try_emplace(&variable, std::move(saved)).first->second.is_assigned |= assigns;
  }
}

void EscapeCheck::add_inside(Ref<Storage> storage) {
  const Storage* key = storage.get();
  inside_.emplace(key, std::move(storage));
}

std::string EscapeCheck::restore_variables() {
  std::string assigned;
  while (!variables_.empty()) {
    const auto entry = variables_.extract(variables_.begin());
    Tensor& variable = *entry.key();
    const auto& [before, is_assigned] = entry.mapped();
    if (!is_assigned || variable.impl() == before.get()) continue;
    const bool is_inside = variable.defined() && inside_.contains(&variable.impl()->storage());
    if (!is_inside && (!before || is_plain_meta(*before))) continue;
    assigned = variable.defined() ? "a " + to_string(variable.spec()) : "an undefined tensor";
    variable = Tensor(before);
  }
  return assigned;
}

void EscapeCheck::require_none(std::string_view op) {
  if (const std::string assigned = restore_variables(); !assigned.empty()) {
    throw Error(op, text("the function assigns {} to a variable that outlives it, which a graph "
                         "cannot repeat; write with copy_ to a tensor that exists before the "
                         "capture, or return the new value",
                         assigned));
  }
  for (const auto& [storage, held] : inside_) {
    if (storage->use_count() == 1) continue;
    throw Error(
        op,
        "the function keeps one of its tensors where it outlives the call, as in a vector "
        "or a static, which a graph cannot repeat; return it, or make it before the capture");
  }
}

}  // namespace limpid::detail
