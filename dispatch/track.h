// The Track key: it increments the version counter of what a call writes, and notes each view's
// base. Every write and every view has this key, so the dispatcher inlines its handler.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::detail {

[[gnu::always_inline]] inline void note_base(const Operator& op, TensorImpl& source,
                                             TensorImpl& view) {
  if (op.has(kDetaches) || &view.storage() != &source.storage()) return;
  view.base = Ref<TensorImpl>::share(source.base ? source.base.get() : &source);
  view.viewed_without_grad = source.viewed_without_grad || !thread_state.grad_enabled;
}

template <class Visit>
[[gnu::always_inline]] inline void for_each_written(const Call& call, const Visit& visit) {
  if (call.op->writes_operands) {
    for (const Tensor* tensor : call.written()) visit(tensor->impl()->storage());
  } else {
    visit((call.form == Form::Out ? *call.out : call.operands[0]).impl()->storage());
  }
}

/// Records a write or a view that has succeeded. The CPU's fast paths end with this too.
[[gnu::always_inline]] inline void track(const Call& call, const Tensor* results) {
  if (call.form == Form::View) {
    note_base(*call.op, *call.operands[0].impl(), *results[0].impl());
  } else {
    for_each_written(call, [](Storage& storage) { storage.bump_version(); });
  }
}

/// For a call that has reached memory, whether or not it passed this key.
[[gnu::always_inline]] inline void note_writes(const Call& call) {
  if (call.reuse) call.operands[0].impl()->storage().note_write();
  if (call.writes()) for_each_written(call, [](Storage& storage) { storage.note_write(); });
}

/// The handler. `beneath()` runs the call on the next key.
template <class Beneath>
[[gnu::always_inline]] inline Results run_tracked(const Call& call, const Beneath& beneath) {
  Results results = beneath();
  track(call, results.data());
  return results;
}

}  // namespace limpid::detail
