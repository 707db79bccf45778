#include "autograd/deferred_release.h"

namespace limpid::autograd {

// Not inline, or g++ takes `outermost_` for a dangling pointer.
DeferredRelease::DeferredRelease()
    : queue_(outermost_ != nullptr ? *outermost_ : *(outermost_ = &own_)) {}

DeferredRelease::~DeferredRelease() {
  if (&queue_ != &own_) return;
  while (!own_.empty()) {
    const detail::Ref<detail::LayerState> last = std::move(own_.back());
    own_.pop_back();
  }
  outermost_ = nullptr;
}

}  // namespace limpid::autograd
