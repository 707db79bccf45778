// The outputs of a backward pass: a tensor's `grad`, and hooks. Internal to the library.
#pragma once

#include "autograd/node.h"
#include "core/mutex.h"

namespace limpid::autograd {

/// Holds a tensor's `grad`, like PyTorch's AccumulateGrad. It is a leaf's node, and it observes the
/// node of a non-leaf that retains its gradient. It does not keep the tensor alive.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Spec& layout);

  std::string name() const override { return "accumulate_grad"; }
  void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) override;

  /// Adds to `grad`. The first gradient becomes `grad` with no copy if nothing else can see it.
  void add(const Tensor& gradient);
  /// Records the tensor's geometry, which may have changed while gradients were off.
  void follow(const Tensor& tensor);
  /// Called when the tensor is destroyed. Releases `grad`, whose graph may point back here.
  Tensor close();

  /// The tensor's `grad`.
  Tensor& gradient() {
    if (fetch) grad_ = std::exchange(fetch, nullptr)();
    return grad_;
  }
  /// Replaces `grad` without calling `fetch`.
  void reset(Tensor gradient) {
    fetch = nullptr;
    grad_ = std::move(gradient);
  }

  /// For a stand-in: supplies `grad` lazily, so that a capture depends on it only if it is read.
  std::function<Tensor()> fetch;
  /// Whether the tensor still wants its gradient.
  std::atomic<bool> open{false};

 private:
  void set_first(const Tensor& gradient);

  Tensor grad_;
  detail::Mutex mutex_;
  Spec layout_;
};

using Hook = std::function<Tensor(const Tensor&)>;

/// Its tensor holds a hook until it is removed; its nodes hold it for as long as they live.
struct RemovableHook {
  Hook hook;
  bool removed = false;
  /// Whether the library added it. Such a hook does not read the gradient.
  bool is_internal = false;
};

/// The hooks and retained gradients on the outputs of a node.
struct Observers {
  template <class T>
  struct On {
    std::uint32_t output;
    T observer;
  };

  std::vector<On<std::shared_ptr<RemovableHook>>> hooks;
  std::vector<On<detail::Ref<Accumulator>>> retainers;
};

inline Observers& observers_of(Node& node) {
  if (!node.observers) node.observers = std::make_unique<Observers>();
  return *node.observers;
}

/// Set while this thread captures a graph.
struct CaptureHooks {
  /// Called for each hook that is registered.
  std::function<void(const std::shared_ptr<RemovableHook>&)> on_new_hook;
  /// Called with each gradient that a pass outputs where there was none; may return a replacement.
  std::function<Tensor(const Tensor&)> on_first_gradient;
};
extern thread_local CaptureHooks capture_hooks;

/// Whether `gradient` fills its storage, which no other tensor or handle can see.
bool is_sole_owner(const Tensor& gradient);

}  // namespace limpid::autograd
