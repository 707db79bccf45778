// Tensor's ways to its elements, which must mind the keys that stand between it and its memory.
#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/handlers.h"

#include <cstring>

namespace limpid {

// A function that is being captured is not to tell its stand-ins from the tensors it will be given.
bool Tensor::is_meta() const {
  return KeySet(checked().keys()).has(Key::Meta) && !detail::thread_state.is_active(Key::Capture);
}

void Tensor::note_layout_query(bool offset) const {
  if (impl_ && detail::thread_state.is_active(Key::Capture))
    detail::note_layout_query(*this, offset);
}

Device Tensor::device() const {
  const Device holder = checked().storage().device();
  return detail::thread_state.included.has(Key::Capture) ? kCPU : is_meta() ? kMeta : holder;
}

Scalar Tensor::item() const {
  return with_op_name("item", [&] {
    require(numel() == 1, "expected one element, got sizes {}", sizes());
    const Tensor value = detail::readable(*this);
    if (dtype() == kBool) return Scalar(*detail::data<std::uint8_t>(value) != 0);
    return visit_dtype(dtype(), [&](auto element) {
      std::memcpy(&element, detail::data(value), sizeof element);
      return Scalar(element);
    });
  });
}

void Tensor::copy_out(void* destination, DType as) const {
  with_op_name("to_vector", [&] {
    const Tensor value = detail::readable(*this);
    const detail::BackendGuard backend;
    if (numel() > 0) from_blob(destination, sizes(), as).copy_(value);
  });
}

void* Tensor::pointer(DType wanted, bool to_write) const {
  return with_op_name("data_ptr", [&] {
    require(wanted == dtype(), "expected a tensor of {}, got one of {}", wanted, dtype());
    const detail::ThreadState& state = detail::thread_state;
    if (is_meta() || state.is_active(Key::Capture) || impl_->storage().rows)
      detail::readable(*this);
    detail::Storage& storage = impl_->storage();
    require(storage.device().is_cpu(), "the host cannot address memory on \"{}\"; call cpu() first",
            storage.device());
    const detail::Access access = to_write ? detail::Access::Write : detail::Access::Read;
    const auto is_held = [&] {
      return KeySet(storage.keys.load()).has(Key::Functionalize) &&
             (impl_->is_wrapped() || !state.excluded.has(Key::Functionalize));
    };
    if (is_held()) detail::synchronize(Key::Functionalize, storage, access);
    require(!is_held(),
            "this tensor's elements are held by a FunctionalizeGuard of another thread, or whose "
            "key is excluded; end that guard first, or suspend it with NoFunctionalizeGuard");
    detail::await_recorded(storage, access);
    // Guards and `compile` must reckon with the pointer from now on, unless it is a kernel's.
    if (KeySet::from(Key::Mode) - state.excluded != KeySet()) storage.expose(access);
    if (to_write) storage.note_write();
    return impl_->data();
  });
}

}  // namespace limpid
