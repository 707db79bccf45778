// A tensor's autograd metadata. Its "history" is its edge into the autograd graph: PyTorch's
// `grad_fn` and `output_nr`. Internal to the library; pass tensors through `detail::stand_in`
// first.
//
// A write through a view replaces the history of its base. Each view remembers which node its base
// had, and if that has changed, lazily rebuilds its own history from the two geometries.
#pragma once

#include "autograd/accumulator.h"

namespace limpid::autograd {

/// Stored in `TensorImpl::autograd`.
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

/// Null if the tensor has no autograd state yet.
inline TensorState* find_state(const detail::TensorImpl& tensor) {
  return static_cast<TensorState*>(tensor.autograd.get());
}
TensorState& state_of(const Tensor& tensor);
Accumulator& accumulator_of(const Tensor& tensor);

/// The base of a view, unless `set_` has moved one of the two to another storage.
detail::TensorImpl* base_of(const Tensor& tensor);

// These two have no side effects, and accept an undefined tensor.
bool needs_gradient(const Tensor& tensor);
bool is_tracked_leaf(const Tensor& tensor);

/// The edge that receives the tensor's gradient; null if it needs none or is undefined.
Edge history(const Tensor& tensor);

/// Makes `edge` the history of this tensor alone: for a new tensor, or a change of geometry.
void set_history(const Tensor& tensor, Edge edge);

void drop_history(const Tensor& tensor);
void make_leaf(const Tensor& tensor);
/// The hooks that run on the tensor's gradient.
std::vector<std::shared_ptr<RemovableHook>> hooks_of(const Tensor& tensor);
/// The tensor's `grad`.
const Tensor& gradient_of(const Tensor& tensor);

/// Throws on a recorded write to a leaf that requires a gradient, to a view of one, or to a view
/// whose history does not follow its base's.
void require_rewritable(const Tensor& tensor);

/// Records that the tensor's elements now come from `edge`, or are constants if that is null. Also
/// updates its base and the base's other views.
void rewrite_history(const Tensor& tensor, Edge edge);

/// If set, called for each pass on this thread that is restricted to given inputs, with the nodes
/// reachable from its outputs and the nodes of those inputs.
using PassObserver =
    std::function<void(std::span<const Node* const> behind, std::span<const Node* const> targets)>;
extern thread_local PassObserver pass_observer;

/// The history of the view of `base`'s storage that has the geometry `view`.
Edge strided_view_history(const Tensor& base, const Spec& view);

}  // namespace limpid::autograd
