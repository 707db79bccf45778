#include "core/check.h"
#include "core/log.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "dispatch/track.h"

#include <algorithm>

namespace limpid {
namespace detail {

constinit thread_local ThreadState thread_state;

namespace {

constinit std::array<Handler, kKeyCount> handlers{};

[[gnu::noinline]] void require_optional(const Call& call, std::size_t index) {
  const Schema::Parameter& parameter = call.op->schema.parameter_of(index, call.operands.size());
  require(parameter.is_optional, "expected a tensor for `{}`, got an undefined one",
          parameter.name);
}

// The keys of a call, given the key bits of its tensors.
[[gnu::always_inline]] inline KeySet keys_for(const Call& call, unsigned bits) {
  if ((bits & thread_state.excluded.bits() & (Key::Meta | Key::Functionalize).bits()) != 0)
      [[unlikely]] {
    require(!KeySet(bits & thread_state.excluded.bits()).has(Key::Meta),
            "a Meta tensor has no elements to compute with, and its key is excluded");
    require_unwrapped(call);
  }
  if (thread_state.mode != nullptr) bits |= KeySet(Key::Mode).bits();
  const KeySet keys = (KeySet(bits) | thread_state.included) - thread_state.excluded;
  return thread_state.grad_enabled ? keys : keys - Key::Autograd;
}

[[gnu::always_inline]] inline KeySet keys_for(const Call& call) {
  unsigned bits = 0;
  for (std::size_t i = 0; i < call.operands.size(); ++i) {
    if (const TensorImpl* operand = call.operands[i].impl()) [[likely]] {
      bits |= operand->keys();
    } else {
      require_optional(call, i);
    }
  }
  if (call.form == Form::Out) {
    require(call.out->defined(), "expected a tensor for `out`, got an undefined one");
    bits |= call.out->impl()->keys();
  }
  return keys_for(call, bits);
}

// Whether the call can go straight to the CPU backend.
[[gnu::always_inline]] inline bool goes_straight(KeySet keys) {
  return keys - Key::Track == KeySet() && !logs::enabled(logs::Topic::Dispatch);
}

// Whether the operator has a fast path, and no other key needs the call.
[[gnu::always_inline]] inline bool has_fast_path(const Call& call, KeySet keys) {
  return call.op->fast_path != nullptr && goes_straight(keys);
}

[[gnu::always_inline]] inline bool takes_fast_path(const Call& call, KeySet keys, Tensor& result) {
  if (!call.op->fast_path(call, result)) return false;
  call.form != Form::Fresh&& keys.has(Key::Track) ? track(call, &result) : note_writes(call);
  return true;
}

[[gnu::always_inline]] inline Tensor tracked_view(const Call& call, KeySet keys) {
  Tensor view = make_view(call);
  if (keys.has(Key::Track)) note_base(*call.op, *call.operands[0].impl(), *view.impl());
  return view;
}

[[gnu::cold]] void log_call(Key key, const Call& call) {
  logs::print(logs::Topic::Dispatch, text("{:13} {}", name(key), call.str()));
}

[[gnu::always_inline]] inline Results run_handler(Key key, const Call& call) {
  // A kernel may call operators, and these still need a backend.
  const ExcludeGuard beneath(KeySet::from(std::max(key, Key::Mode)));
  return handlers[static_cast<int>(key)].run(call);
}

[[gnu::always_inline]] inline Results run(const Call& call, KeySet keys) {
  const Key next = (keys - Key::Track).highest();
  // Track lets a pure call fall through.
  const bool is_tracked = call.form != Form::Fresh && keys.has(Key::Track) && next < Key::Track;
  if (logs::enabled(logs::Topic::Dispatch)) [[unlikely]] {
    if (is_tracked) log_call(Key::Track, call);
    log_call(next, call);
  }
  if (!is_tracked) return run_handler(next, call);
  return run_tracked(call, [&] { return run_handler(next, call); });
}

[[gnu::noinline]] Tensor run_for_one(const Call& call, KeySet keys) {
  Results results = run(call, keys);
  return results.empty() ? Tensor() : std::move(results[0]);
}

[[gnu::always_inline]] inline Results as_results(Tensor& result) {
  Results results;
  if (result.defined()) results.emplace_back(std::move(result));
  return results;
}

[[gnu::cold]] void add_context(Error& error, const Call& call) {
  // An error inside a subgraph keeps the name of the inner operator.
  if (!call.op->has(kHigherOrder)) error.set_op_name(call.name());
}

Tensor resolved(Key key, const Tensor& tensor) {
  const KeySet keys = (detail::keys_of(tensor) | thread_state.included) - thread_state.excluded;
  if (!keys.has(key)) return tensor;
  ensure_builtins();
  const ExcludeGuard beneath(KeySet::from(key));
  return handlers[static_cast<int>(key)].resolve(tensor);
}

}  // namespace

void set_handler(Key key, Handler handler) { handlers[static_cast<int>(key)] = handler; }

void synchronize(Key key, Storage& storage, Access access) {
  handlers[static_cast<int>(key)].synchronize(storage, access);
}

Tensor stand_in(const Tensor& tensor) {
  return tensor.defined() ? resolved(Key::Capture, tensor) : tensor;
}

Tensor readable(const Tensor& tensor) {
  require(tensor.defined(), "expected a tensor, got an undefined one");
  const Tensor seen = stand_in(tensor);
  require(!keys_of(seen).has(Key::Batch),
          "this tensor has other elements in each row of a vmap; return it, or branch with "
          "limpid::cond");
  if (keys_of(seen).has(Key::Meta)) {
    fail(thread_state.included.has(Key::Capture)
             ? "this value is not known while a graph is captured; branch with limpid::cond"
             : "a Meta tensor has no elements to read");
  }
  Tensor value = resolved(Key::Functionalize, seen);
  if (keys_of(value).has(Key::Device))
    return handlers[static_cast<int>(Key::Device)].resolve(value);
  await_recorded(value.impl()->storage(), Access::Read);
  require(!value.impl()->is_wrapped(),
          "this tensor's elements are held by a FunctionalizeGuard whose key is excluded; suspend "
          "the guard with NoFunctionalizeGuard instead");
  return value;
}

Tensor dispatch_one(const Operator& op, const void* attributes, Operands operands, Form form,
                    const Tensor* out) {
  const Call call{
      .op = &op, .attributes = attributes, .operands = operands, .form = form, .out = out};
  try {
    const KeySet keys = keys_for(call);
    if (has_fast_path(call, keys)) {
      if (Tensor result; takes_fast_path(call, keys, result)) return result;
    }
    return run_for_one(call, keys);
  } catch (Error& error) {
    add_context(error, call);
    throw;
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(call.name());
  }
}

Tensor dispatch_view(const Operator& op, const void* attributes, const Tensor& source) {
  const Borrowed operands(source);
  const Call call{.op = &op, .attributes = attributes, .operands = operands, .form = Form::View};
  try {
    if (!source.defined()) require_optional(call, 0);
    const KeySet keys = keys_for(call, source.impl()->keys());
    return goes_straight(keys - Key::Record) ? tracked_view(call, keys) : run_for_one(call, keys);
  } catch (Error& error) {
    add_context(error, call);
    throw;
  } catch (const std::bad_alloc&) {
    throw_out_of_memory(call.name());
  }
}

}  // namespace detail

std::string_view name(Key key) {
  constexpr std::array<std::string_view, kKeyCount> kNames{
      "CPU",           "Record", "Device", "Meta",     "Mode",
      "Functionalize", "Batch",  "Track",  "Autograd", "Capture"};
  return kNames[static_cast<int>(key)];
}

Results redispatch(const Call& call) {
  const KeySet keys = detail::keys_for(call);
  if (detail::has_fast_path(call, keys)) {
    if (Tensor result; detail::takes_fast_path(call, keys, result))
      return detail::as_results(result);
  }
  return detail::run(call, keys);
}

Results dispatch(const Call& call) {
  try {
    return redispatch(call);
  } catch (Error& error) {
    detail::add_context(error, call);
    throw;
  } catch (const std::bad_alloc&) {
    detail::throw_out_of_memory(call.name());
  }
}

}  // namespace limpid
