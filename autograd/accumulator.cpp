#include "autograd/accumulator.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/forms.h"

namespace limpid::autograd {
namespace {

// A gradient gets its tensor's strides if that is dense, so that an optimiser reads both in order.
Spec gradient_layout(const Spec& tensor) {
  if (tensor.is_contiguous() || tensor.extent() != tensor.numel() || tensor.overlaps_itself()) {
    return {tensor.sizes, tensor.dtype};
  }
  return {{tensor.sizes, tensor.strides}, tensor.dtype};
}

}  // namespace

thread_local CaptureHooks capture_hooks;

bool is_sole_owner(const Tensor& gradient) {
  const detail::TensorImpl& impl = *gradient.impl();
  const detail::Storage& storage = impl.storage();
  const bool base_shares = impl.base && &impl.base->storage() == &storage;
  // Another thread may be giving a recorded result its bytes, which will be its own.
  const bool owns_bytes = KeySet(impl.keys()).has(Key::Record)
                              ? storage.exposure() == detail::Access::None
                              : storage.has_bytes_to_itself();
  return impl.use_count() == 1 && (!impl.base || impl.base->use_count() == 1) &&
         storage.handles() == (base_shares ? 2 : 1) && owns_bytes && gradient.spec().offset == 0 &&
         storage.size() == gradient.nbytes();
}

Accumulator::Accumulator(const Spec& layout) : Node(Last()), layout_(layout) {
  outputs.emplace_back(layout);
}

void Accumulator::apply(Operands gradients, std::span<const bool>, Gradients&) {
  if (open.load(std::memory_order_relaxed)) add(gradients[0]);
}

void Accumulator::add(const Tensor& gradient) {
  const std::lock_guard lock(mutex_);
  Tensor& grad = this->gradient();
  if (grad.defined()) {
    require(grad.sizes() == gradient.sizes(),
            "cannot add a gradient of sizes {} to a grad of sizes {}; reset the grad first",
            gradient.sizes(), grad.sizes());
    if (GradMode::is_enabled()) {
      grad = grad + gradient;
    } else {
      grad.add_(gradient);
    }
    return;
  }
  if (detail::thread_state.is_active(Key::Capture)) {
    const Tensor checked = capture_hooks.on_first_gradient(gradient);
    if (checked.defined()) return set_first(checked);
  }
  set_first(gradient);
}

void Accumulator::set_first(const Tensor& gradient) {
  const Spec layout = gradient_layout(layout_);
  if (gradient.spec() == layout && is_sole_owner(gradient) && !gradient.impl()->autograd) {
    grad_ = gradient;
    grad_.impl()->base = nullptr;
    grad_.impl()->viewed_without_grad = false;
  } else if (layout.strides == Spec(layout.sizes, layout.dtype).strides) {
    grad_ = alias_copy(gradient);
  } else {
    grad_ = empty_strided(layout.sizes, layout.strides, gradient.options()).copy_(gradient);
  }
}

void Accumulator::follow(const Tensor& tensor) {
  const Device device = tensor.impl()->storage().device();
  if (tensor.spec() == layout_ && device == outputs[0].device) return;
  const std::lock_guard lock(mutex_);
  layout_ = tensor.spec();
  outputs[0] = Shape(layout_);
  outputs[0].place_like(tensor);
}

Tensor Accumulator::close() {
  open.store(false, std::memory_order_relaxed);
  const std::lock_guard lock(mutex_);
  return std::exchange(grad_, Tensor());
}

}  // namespace limpid::autograd
