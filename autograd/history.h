// A tensor's place in the history. Internal to the library; callers pass tensors through
// `detail::stand_in` first.
//
// A write through a view rewrites the history of its base. Each view remembers which node its base
// had, and works its own history out again from the two geometries when next it is asked.
#pragma once

#include "autograd/accumulator.h"

namespace limpid::autograd {

/// What hangs on a tensor as `TensorImpl::autograd`.
struct TensorState final : detail::LayerState {
  ~TensorState() override;

  /// Null if it needs no gradient, and the accumulator if it is a leaf that does.
  Edge history;
  /// For a view, the number of the node that its base had when `history` was set, or 0.
  std::uint64_t base_number = 0;
  /// Made when first needed.
  detail::Ref<Accumulator> accumulator;
  bool retains_grad = false;
  /// By the number that `register_hook` returned.
  std::vector<std::shared_ptr<RemovableHook>> hooks;
};

/// Null if autograd has never met the tensor.
inline TensorState* find_state(const detail::TensorImpl& tensor) {
  return static_cast<TensorState*>(tensor.autograd.get());
}
TensorState& state_of(const Tensor& tensor);
Accumulator& accumulator_of(const Tensor& tensor);

/// The base of a view, unless `set_` has moved one of the two to another storage.
detail::TensorImpl* base_of(const Tensor& tensor);

// These two change nothing, and take an undefined tensor.
bool needs_gradient(const Tensor& tensor);
bool is_tracked_leaf(const Tensor& tensor);

/// Where the tensor's gradient is to go; null if it needs none or is undefined.
Edge history(const Tensor& tensor);

/// Makes `edge` the history of this tensor alone: for a new tensor, or a change of geometry.
void set_history(const Tensor& tensor, Edge edge);

void drop_history(const Tensor& tensor);
void make_leaf(const Tensor& tensor);
/// Those that its gradient passes through.
std::vector<std::shared_ptr<RemovableHook>> hooks_of(const Tensor& tensor);
/// Its `grad`.
const Tensor& gradient_of(const Tensor& tensor);

/// Refuses a tracked write to a leaf that needs a gradient, to a view of one, and to a view that
/// does not follow its base.
void require_rewritable(const Tensor& tensor);

/// Records that the tensor's elements now come from `edge`, or are constants if that is null. Its
/// base and the base's other views follow.
void rewrite_history(const Tensor& tensor, Edge edge);

/// If set, is told of each pass on this thread that is confined to some targets: which nodes lie
/// behind its outputs, and the targets' nodes.
using PassObserver =
    std::function<void(std::span<const Node* const> behind, std::span<const Node* const> targets)>;
extern thread_local PassObserver pass_observer;

/// The history of what the geometry `view` shows of `base`'s storage.
Edge strided_view_history(const Tensor& base, const Spec& view);

}  // namespace limpid::autograd
