#include "autograd/history.h"

#include <limpid/dispatch/keys.h>
#include <limpid/ops/functions.h>
#include "autograd/deferred_release.h"
#include "autograd/region.h"
#include "core/check.h"

namespace limpid::autograd {
namespace {

using detail::make_ref;
using detail::Ref;
using detail::TensorImpl;

constinit const Tensor kNoGradient;

class StridedViewNode final : public Node {
 public:
  StridedViewNode(Edge base_history, const Geometry& base, const Geometry& view)
      : Node({std::move(base_history)}), base_(base), view_(view) {}

  std::string name() const override { return "as_strided"; }
  void apply(Operands gradients, std::span<const bool>, Gradients& results) override {
    results[0] = Region(base_, view_).spread(gradients[0]);
  }
  Tensor part_of(const Tensor& whole) const override {
    const Region region(base_, view_);
    return region.is_box() && whole.sizes() == base_.sizes ? region.take(whole) : Tensor();
  }

 private:
  Geometry base_, view_;
};

// Like PyTorch's CopySlices: the base's new value, from its old one and the new value of a view.
class ViewWriteNode final : public Node {
 public:
  ViewWriteNode(Edge old_base, Edge new_view, const Geometry& base, const Geometry& view)
      : Node({std::move(old_base), std::move(new_view)}), base_(base), view_(view) {}

  std::string name() const override { return "write_through_view"; }
  void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) override {
    const Region region(base_, view_);
    if (wanted[1]) results[1] = region.take(gradients[0]);
    // If the whole base was overwritten, the old value's gradient comes from the writing operator.
    if (wanted[0] && !(inputs()[1] && region.is_everything())) {
      results[0] = region.clear(gradients[0]);
    }
  }

 private:
  Geometry base_, view_;
};

const Node* node_of(const TensorImpl* tensor) {
  const TensorState* state = tensor != nullptr ? find_state(*tensor) : nullptr;
  return state != nullptr ? state->history.node.get() : nullptr;
}

bool is_tracked_leaf(const TensorImpl* tensor) {
  const Node* node = node_of(tensor);
  return node != nullptr && node == find_state(*tensor)->accumulator.get();
}

Tensor handle(TensorImpl* tensor) { return Tensor(Ref<TensorImpl>::share(tensor)); }

[[gnu::noinline]] void rebase_history(const Tensor& view, const Tensor& base) {
  if (!view.impl()->viewed_without_grad) {
    return set_history(view, strided_view_history(base, view.spec()));
  }
  require(node_of(view.impl()) == nullptr,
          "cannot use a view that a custom function returned, for its base has been overwritten "
          "since; clone the view first");
}

}  // namespace

TensorState::~TensorState() {
  struct Leftovers final : LayerState {
    decltype(TensorState::hooks) hooks;
    Tensor grad;
  };
  DeferredRelease release;
  Tensor grad = accumulator ? accumulator->close() : Tensor();
  if (!hooks.empty() || grad.defined()) {
    auto leftovers = make_ref<Leftovers>();
    leftovers->hooks = std::move(hooks);
    leftovers->grad = std::move(grad);
    release.add(std::move(leftovers));
  }
  release.add(std::move(history.node));
  release.add(std::move(accumulator));
}

TensorState& state_of(const Tensor& tensor) {
  TensorImpl& impl = *tensor.impl();
  if (!impl.autograd) impl.autograd = make_ref<TensorState>();
  return *find_state(impl);
}

Accumulator& accumulator_of(const Tensor& tensor) {
  Ref<Accumulator>& accumulator = state_of(tensor).accumulator;
  if (!accumulator) accumulator = make_ref<Accumulator>(tensor.spec());
  accumulator->follow(tensor);
  return *accumulator;
}

TensorImpl* base_of(const Tensor& tensor) {
  TensorImpl* base = tensor.impl()->base.get();
  return base != nullptr && &base->storage() == &tensor.impl()->storage() ? base : nullptr;
}

bool needs_gradient(const Tensor& tensor) {
  return tensor.defined() &&
         (node_of(tensor.impl()) != nullptr ||
          (!tensor.impl()->viewed_without_grad && node_of(base_of(tensor)) != nullptr));
}

bool is_tracked_leaf(const Tensor& tensor) { return is_tracked_leaf(tensor.impl()); }

Edge history(const Tensor& tensor) {
  if (!tensor.defined()) return {};
  const TensorState* state = find_state(*tensor.impl());
  TensorImpl* base = base_of(tensor);
  if (const Node* node = node_of(base)) {
    if (state == nullptr || state->base_number != node->number())
      rebase_history(tensor, handle(base));
    state = find_state(*tensor.impl());
  }
  if (state == nullptr) return {};
  if (is_tracked_leaf(tensor)) state->accumulator->follow(tensor);
  return state->history;
}

void set_history(const Tensor& tensor, Edge edge) {
  TensorState& state = state_of(tensor);
  if (state.retains_grad) [[unlikely]] {
    std::erase_if(observers_of(*state.history.node).retainers,
                  [&](const auto& on) { return on.observer == state.accumulator; });
    state.retains_grad = static_cast<bool>(edge);
    state.accumulator->follow(tensor);
    if (edge) observers_of(*edge.node).retainers.push_back({edge.output, state.accumulator});
  }
  if (edge) edge.node->outputs[edge.output].place_like(tensor);
  state.history = std::move(edge);
  const Node* base = node_of(base_of(tensor));
  state.base_number = base != nullptr ? base->number() : 0;

  // The key on the storage also routes views made earlier, or with gradients off, to the handler.
  constexpr std::uint16_t kKey = KeySet(Key::Autograd).bits();
  tensor.impl()->own_keys |= kKey;
  auto& shared = tensor.impl()->storage().keys;
  if ((shared.load(std::memory_order_relaxed) & kKey) == 0) shared |= kKey;
}

void drop_history(const Tensor& tensor) {
  if (!needs_gradient(tensor)) return;
  set_history(tensor, {});
  if (const auto& accumulator = state_of(tensor).accumulator) accumulator->open = false;
}

void make_leaf(const Tensor& tensor) {
  // A view that becomes a leaf is the base of the views that are made from it.
  tensor.impl()->base = nullptr;
  tensor.impl()->viewed_without_grad = false;
  Accumulator& accumulator = accumulator_of(tensor);
  accumulator.open = true;
  set_history(tensor, {Ref<Node>::share(&accumulator)});
}

const Tensor& gradient_of(const Tensor& tensor) {
  const TensorState* state = find_state(*tensor.impl());
  return state != nullptr && state->accumulator ? state->accumulator->gradient() : kNoGradient;
}

void require_rewritable(const Tensor& tensor) {
  const TensorImpl* base = base_of(tensor);
  require(
      !is_tracked_leaf(tensor) && !is_tracked_leaf(base),
      "cannot write to {}a leaf that requires a gradient; write under NoGradGuard, or to a clone",
      base != nullptr ? "a view of " : "");
  require(
      base == nullptr || !tensor.impl()->viewed_without_grad,
      "cannot track a write to a view that was made with gradients off or by a custom function; "
      "make the view and the write in one mode, or write to a clone");
}

void rewrite_history(const Tensor& tensor, Edge edge) {
  TensorImpl* base = base_of(tensor);
  if (base == nullptr && edge) return set_history(tensor, std::move(edge));
  const Tensor whole = base != nullptr ? handle(base) : tensor;
  if (!edge && !needs_gradient(whole)) {
    if (needs_gradient(tensor)) set_history(tensor, {});
    return;
  }
  const auto node =
      make_ref<ViewWriteNode>(history(whole), std::move(edge), whole.spec(), tensor.spec());
  set_history(whole, node->add_output(whole.spec()));
}

Edge strided_view_history(const Tensor& base, const Spec& view) {
  Edge edge = make_ref<StridedViewNode>(history(base), base.spec(), view)->add_output(view);
  edge.node->outputs[0].place_like(base);
  return edge;
}

std::vector<std::shared_ptr<RemovableHook>> hooks_of(const Tensor& tensor) {
  std::vector<std::shared_ptr<RemovableHook>> hooks;
  const TensorState* state = find_state(*tensor.impl());
  if (state == nullptr || !state->history || !state->history.node->observers) return hooks;
  for (const auto& [output, hook] : state->history.node->observers->hooks) {
    if (output == state->history.output && !hook->removed) hooks.push_back(hook);
  }
  return hooks;
}

}  // namespace limpid::autograd
