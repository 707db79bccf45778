#include <limpid/functionalize/guard.h>

#include "functionalize/end_guard.h"
#include "functionalize/scope.h"

#include <exception>

namespace limpid {

using detail::thread_state;
using detail::functional::Scope;

namespace {

Scope* active_scope() {
  return thread_state.is_active(Key::Functionalize) ? Scope::current() : nullptr;
}

}  // namespace

FunctionalizeGuard::FunctionalizeGuard(Remove remove)
    : scope_(active_scope() == nullptr ? std::make_unique<Scope>() : nullptr),
      reapplied_before_(std::exchange(thread_state.reapply_views, remove == Remove::Mutations)),
      exceptions_(std::uncaught_exceptions()) {}

FunctionalizeGuard::~FunctionalizeGuard() noexcept(false) {
  detail::end_guard(exceptions_, [this] { finish(); });
}

void FunctionalizeGuard::finish() {
  if (finished_) return;
  if (scope_ != nullptr && Scope::current() != scope_.get()) {
    throw Error("FunctionalizeGuard",
                "expected to end on its own thread, after any NoFunctionalizeGuard inside it");
  }
  finished_ = true;
  const bool reapply = std::exchange(thread_state.reapply_views, reapplied_before_);
  if (scope_ == nullptr) return;
  const ReapplyViewsGuard as_inside(reapply);
  scope_->leave();
  with_op_name("FunctionalizeGuard", [&] { scope_->settle(); });
}

NoFunctionalizeGuard::NoFunctionalizeGuard() {
  if (thread_state.is_active(Key::Capture)) {
    throw Error("NoFunctionalizeGuard",
                "cannot run eagerly while a graph is captured, for there are no elements");
  }
  Scope* scope = active_scope();
  if (scope == nullptr) return;
  with_op_name("NoFunctionalizeGuard", [&] { scope->settle(); });
  scope->leave();
  suspended_ = scope;
}

NoFunctionalizeGuard::~NoFunctionalizeGuard() {
  if (suspended_ != nullptr) suspended_->enter();
}

}  // namespace limpid
