// Frees an autograd graph of any depth without recursion. A node may keep an earlier one alive
// through an input, or through a tensor that a hook captured or a custom function saved.
#pragma once

#include <limpid/core/ref.h>
#include <limpid/core/small_vector.h>

namespace limpid::autograd {

/// A destructor hands its references to one of these; the thread's outermost one releases them all.
class DeferredRelease {
 public:
  DeferredRelease();
  DeferredRelease(const DeferredRelease&) = delete;
  DeferredRelease& operator=(const DeferredRelease&) = delete;
  ~DeferredRelease();

  void add(detail::Ref<detail::LayerState> reference) {
    if (reference) queue_.push_back(std::move(reference));
  }

 private:
  using Queue = detail::SmallVector<detail::Ref<detail::LayerState>, 16>;

  static inline constinit thread_local Queue* outermost_ = nullptr;
  Queue own_;
  Queue& queue_;
};

}  // namespace limpid::autograd
