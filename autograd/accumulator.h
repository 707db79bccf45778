// Where gradients leave a backward pass: a tensor's `grad`, and hooks. Internal to the library.
#pragma once

#include "autograd/node.h"
#include "core/mutex.h"

namespace limpid::autograd {

/// Holds a tensor's `grad`. It is the node at which a leaf's history ends, and it observes the node
/// of a tensor that retains its gradient. It does not hold the tensor.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Spec& layout);

  std::string name() const override { return "accumulate_grad"; }
  void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) override;

  /// Adds to `grad`. The first gradient becomes `grad` with no copy if nothing else can see it.
  void add(const Tensor& gradient);
  /// Notes the tensor's geometry, which it may have changed while gradients were off.
  void update_layout(const Spec& layout);
  /// For a tensor that is gone. Gives up `grad`, whose history may lead back here.
  Tensor close();

  /// The tensor's `grad`.
  Tensor& gradient() {
    if (fetch) grad_ = std::exchange(fetch, nullptr)();
    return grad_;
  }
  /// Replaces `grad` without looking at it.
  void reset(Tensor gradient) {
    fetch = nullptr;
    grad_ = std::move(gradient);
  }

  /// For a stand-in: gives `grad` when it is first looked at, for only then does a capture depend
  /// on it.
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

/// A hook belongs to its tensor until it is removed, and to its nodes for good.
struct RemovableHook {
  Hook hook;
  bool removed = false;
  /// Whether the library put it there, and it does not look at the gradient.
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
  /// Is told of each hook that is registered.
  std::function<void(const std::shared_ptr<RemovableHook>&)> on_new_hook;
  /// Sees each gradient that leaves a pass where there was none, and may give one in its place.
  std::function<Tensor(const Tensor&)> on_first_gradient;
};
extern thread_local CaptureHooks capture_hooks;

/// Whether `gradient` fills its storage, which no other tensor or handle can see.
bool is_sole_owner(const Tensor& gradient);

}  // namespace limpid::autograd
