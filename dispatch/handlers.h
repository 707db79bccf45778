// Where each layer plugs its handler into the dispatcher. Internal to the library.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::detail {

struct Handler {
  /// Runs with its own key and those above it excluded.
  Results (*run)(const Call& call) = nullptr;
  /// For a key that substitutes its operands: the substitute for `tensor`. For Device, a CPU copy.
  Tensor (*resolve)(const Tensor& tensor) = nullptr;
  /// For a key that defers work: runs whatever must precede this access to the memory.
  void (*synchronize)(Storage& storage, Access access) = nullptr;
};

void set_handler(Key key, Handler handler);

void synchronize(Key key, Storage& storage, Access access);

/// Runs the calls that any thread has recorded, and that must come before this access.
inline void await_recorded(Storage& storage, Access access) {
  if (KeySet(storage.keys.load()).has(Key::Record)) synchronize(Key::Record, storage, access);
}

/// The tensor's own keys.
inline KeySet keys_of(const Tensor& tensor) { return KeySet(tensor.impl()->keys()); }

/// Whether nothing else can see the tensor's memory.
inline bool is_sole_handle(const Tensor& tensor) {
  const Storage& storage = tensor.impl()->storage();
  return tensor.impl()->use_count() == 1 && storage.handles() == 1 && storage.has_bytes_to_itself();
}

/// A faster `call`, for a view of its operand's elements.
Tensor dispatch_view(const Operator& op, const void* attributes, const Tensor& source);

/// The tensor that operators see for `tensor`: itself, unless a graph is being captured.
Tensor stand_in(const Tensor& tensor);

/// Tells the capture that `copy` would be a view of `source` in eager mode.
inline void (*note_copied_view)(const Tensor& copy, const Tensor& source) = nullptr;

/// Tells the capture that the function has asked for the strides, or the offset, of `tensor`.
inline void (*note_layout_query)(const Tensor& tensor, bool offset) = nullptr;

/// A tensor in ordinary memory with the same values, for reading only. Throws on Meta.
Tensor readable(const Tensor& tensor);

/// Calls made under this go straight to the backend, on the memory of the tensors given.
struct BackendGuard {
  ExcludeGuard above{KeySet::from(Key::Mode)};
  Setting<KeySet> included{thread_state.included,
                           thread_state.included - (Key::Meta | Key::Device | Key::Record)};
};

Results run_on_meta(const Call& call);
Results run_in_mode(const Call& call);

}  // namespace limpid::detail
