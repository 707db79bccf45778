// The Functionalize key. Each call first passes eager mode's checks on the user's tensors, and is
// then redispatched in its fresh form on their values. A view emits nothing until it is read.
#include <limpid/ops/functions.h>
#include <limpid/ops/views.h>
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "dispatch/placement.h"
#include "functionalize/dynamic_sizes.h"
#include "functionalize/empty_views.h"
#include "functionalize/scope.h"
#include "kernels/loops/copy.h"

namespace limpid::detail::functional {
namespace {

Results values_of(Scope& scope, Operands operands) {
  Results values;
  for (const Tensor& operand : operands) {
    values.emplace_result_of(
        [&] { return operand.defined() ? scope.value_of(operand) : Tensor(); });
  }
  return values;
}

// A mode could return anything, and the write-back copies by these sizes.
[[gnu::noinline]] void require_results(const Call& call, const Results& results,
                                       const Specs& specs) {
  require(results.size() == specs.size(), "expected {} results from a mode, got {}", specs.size(),
          results.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const Spec& got = results[i].spec();
    require(got.dtype == specs[i].dtype &&
                (got.sizes == specs[i].sizes || call.op->has(kDataDependent)),
            "expected {} from a mode, got {}", specs[i], got);
  }
}

// A mode may return memory that changes later, such as an operand's or its own buffer.
[[gnu::noinline]] void own_memory(Results& results, const Tensor& reused) {
  for (Tensor& result : results) {
    Storage& memory = result.impl()->storage();
    if (result.is_meta() || result.is_same(reused)) continue;
    await_recorded(memory, Access::Read);
    if (memory.exposure() == Access::Write) result = kernels::duplicate(result, result.dtype());
  }
}

Results call_without_self(Scope& scope, const Call& call, const Spec& result) {
  const Results others = values_of(scope, call.operands.subspan(1));
  const IncludeGuard device(call.operands[0].is_meta() ? KeySet(Key::Meta) : KeySet());
  Results results{call.op->without_self(call.attributes, result, others)};
  if (thread_state.mode == nullptr) return results;
  require(results[0].is_meta() == thread_state.included.has(Key::Meta) ||
              std::ranges::any_of(others, &Tensor::is_meta),
          "expected results with elements from a Mode, got a Meta tensor");
  own_memory(results, Tensor());
  return results;
}

Results call_on_values(Scope& scope, const Call& call, FunctionalStorage* written) {
  const Results values = values_of(scope, call.operands);
  const bool reuse = written != nullptr && values[0].numel() > 0 &&
                     written->may_overwrite(Scope::node_of(call.operands[0], *written), values[0]);
  Results results = redispatch({.op = call.op,
                                .attributes = call.attributes,
                                .operands = values,
                                .on_values = true,
                                .reuse = reuse});
  if (thread_state.mode != nullptr) own_memory(results, reuse ? values[0] : Tensor());
  return results;
}

// The values of the results of the call's fresh form. `written` is the storage of operand 0 if the
// call writes that.
Results compute(Scope& scope, const Call& call, Specs& specs, FunctionalStorage* written) {
  Results results = call.op->has(kIgnoresSelf) ? call_without_self(scope, call, specs[0])
                                               : call_on_values(scope, call, written);
  if (thread_state.mode != nullptr) require_results(call, results, specs);
  if (call.op->has(kDataDependent)) {
    for (std::size_t i = 0; i < specs.size(); ++i)
      specs[i] = {results[i].sizes(), results[i].dtype()};
  }
  return results;
}

void wrap_all(Scope& scope, const Specs& specs, Results& values) {
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = scope.wrap(specs[i], std::move(values[i]));
}

Results run_write(Scope& scope, const Call& call, Specs& specs) {
  const auto targets = call.written();
  FunctionalStorage* first = nullptr;
  for (const Tensor* target : targets) {
    FunctionalStorage& storage = scope.prepare_write(*target);
    if (call.form == Form::InPlace && target == call.operands.data()) first = &storage;
  }
  Results values = compute(scope, call, specs, first);
  const std::size_t own = values.size() - targets.size();
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const Tensor& target = *targets[i];
    Tensor& value = values[own + i];
    if (value.dtype() != target.dtype()) value = value.to(target.dtype());
    FunctionalStorage& storage = i == 0 && first != nullptr ? *first : scope.storage_of(target);
    if (call.form == Form::Out) {
      if (const auto spec = resized_for(target, specs[0])) {
        resize(target, *spec);
        scope.attach(target, storage, nullptr);
        scope.prepare_write(target);
      }
    }
    if (has_node(target, storage)) storage.write(Scope::node_of(target, storage), std::move(value));
  }
  values.resize(own);
  wrap_all(scope, specs, values);
  return values;
}

// The node for a view of `source`; null if it can be located only by its place in the storage.
Ref<ViewNode> step_from(const Tensor& source, FunctionalStorage& storage, const Call& call,
                        const TensorImpl& view) {
  const Wrapper* wrapper = wrapper_of(source);
  if (!has_node(source, storage) || (wrapper != nullptr && !wrapper->node)) return nullptr;
  const bool is_same = view.numel() == source.numel() && same_elements(view.spec(), source.spec());
  const bool needs_none = view.numel() == 0 && (!traces_dynamic_sizes || call.op->has(kRepeats));
  if (!is_same && (call.op->has(kAddressesStorage) || needs_none)) return nullptr;
  ViewNode& parent = Scope::node_of(source, storage);
  const bool is_kept =
      traces_dynamic_sizes &&
      (call.op->is<ops::Slice>() || call.op->is<ops::View>() || call.op->is<ops::Expand>() ||
       call.op->is<ops::T>() || call.op->is<ops::Transpose>() || call.op->is<ops::Permute>());
  if (is_same && !is_kept) return Ref<ViewNode>::share(&parent);
  if (parent.depth >= kLongestChain) return nullptr;
  return make_ref<ViewNode>(view.spec(), parent, call.bound());
}

Results run_view(Scope& scope, const Call& call) {
  const Tensor& source = call.operands.back();
  FunctionalStorage& storage = scope.storage_of(source);
  Tensor view = make_view(call);
  Ref<ViewNode> node = step_from(source, storage, call, *view.impl());
  Results results;
  if (call.form == Form::View) {
    results.push_back(std::move(view));
  } else {
    scope.storage_of(call.operands[0]);  // Refuses a tensor of another scope.
    apply_view(call);
  }
  scope.attach(results.empty() ? call.operands[0] : results[0], storage, std::move(node));
  return results;
}

Results run_view_copy(Scope& scope, const Call& call) {
  Specs specs{view_copy_spec(call)};
  Results values;
  if (call.op->has(kAddressesStorage)) {
    Call view = call;
    view.form = Form::View;
    values.push_back(scope.value_of(run_view(scope, view)[0]).clone());
  } else {
    values = compute(scope, call, specs, nullptr);
  }
  wrap_all(scope, specs, values);
  return values;
}

// Tensors on a device are always functionalized, so the scope has only to supply its own.
[[gnu::noinline]] Results pass_to_device(Scope& scope, Call call) {
  const Results values = values_of(scope, call.operands);
  call.operands = values;
  return redispatch(call);
}

// For a thread with no scope, which gets here only through a tensor's key.
void require_free(const Tensor& tensor) {
  if (!tensor.defined()) return;
  if (tensor.impl()->is_wrapped()) refuse_foreign(tensor);
  Claim(tensor.impl()->storage()).require_no_rival(tensor.spec());
}

Results run(const Call& call) {
  Scope* scope = Scope::current();
  if (scope == nullptr) {
    const bool is_view = call.form == Form::View;  // It reads nothing.
    for (const Tensor& operand : call.operands) {
      if (!is_view || operand.impl()->is_wrapped()) require_free(operand);
    }
    if (call.form == Form::Out) require_free(*call.out);
    return redispatch(call);
  }
  if (device_registry.load(std::memory_order_relaxed) != nullptr && device_of(call).is_external()) {
    return pass_to_device(*scope, call);
  }
  if (call.op->has(kView)) {
    return copies_view(call) ? run_view_copy(*scope, call) : run_view(*scope, call);
  }
  Specs specs;
  infer(call, specs);
  if (call.writes()) return run_write(*scope, call, specs);
  Results values = compute(*scope, call, specs, nullptr);
  wrap_all(*scope, specs, values);
  return values;
}

Tensor resolve(const Tensor& tensor) {
  if (Scope* scope = Scope::current()) return scope->value_of(tensor);
  require_free(tensor);
  return tensor;
}

void settle(Storage& /*storage*/, Access /*access*/) {
  if (thread_state.is_active(Key::Functionalize) && Scope::current() != nullptr)
    Scope::current()->settle();
}

}  // namespace

void install_handler() { set_handler(Key::Functionalize, {run, resolve, settle}); }

}  // namespace limpid::detail::functional
