// The autograd graph: nodes, each pointing at the nodes that produced its inputs. Internal to the
// library.
//
// A node holds no tensor that has a `grad_fn`, so there are no reference cycles. A backward pass
// keeps its state outside the nodes, so passes may nest, or share nodes between threads.
#pragma once

#include <limpid/autograd/derivative.h>
#include <limpid/autograd/engine.h>

#include <memory>

namespace limpid::autograd {

class Node;

/// Where a tensor's gradient goes: one output of the node that made it.
struct Edge {
  detail::Ref<Node> node;
  std::uint32_t output = 0;

  explicit operator bool() const { return static_cast<bool>(node); }
  bool operator==(const Edge&) const = default;
};

using Edges = detail::SmallVector<Edge, 2>;

/// What the engine needs from `vmap`, which sets these.
struct BatchHooks {
  detail::Ref<detail::LayerState> (*levels_of)(const detail::Storage& storage);
  /// `Node::apply`, for gradients that differ from row to row.
  void (*apply)(Node& node, Operands gradients, std::span<const bool> wanted, Gradients& results);
};
extern constinit BatchHooks batch_hooks;

/// The sizes, dtype and device that a tensor's gradient must have.
struct Shape {
  Shape() {}
  explicit Shape(const Spec& spec) : sizes(spec.sizes), dtype(spec.dtype) {}

  /// Sets `device` and `levels`. It writes nothing if they are right, since threads share nodes.
  void place_like(const Tensor& tensor) {
    const detail::Storage& storage = tensor.impl()->storage();
    if (device != storage.device()) device = storage.device();
    if (storage.rows && !levels) [[unlikely]]
      levels = batch_hooks.levels_of(storage);
  }

  Dims sizes;
  DType dtype = kFloat32;
  /// The CPU also stands for Meta.
  Device device;
  /// The `vmap`s from row to row of which the tensor differs, or null.
  detail::Ref<detail::LayerState> levels;
};

struct Observers;

class Node : public GradFn {
 public:
  /// Takes an edge for each input, null if that needs no gradient.
  explicit Node(Edges inputs);
  /// Frees the nodes that only this one holds, without recursion.
  ~Node() override;

  /// Given a gradient for at least one output, sets `results[i]` for each input that is `wanted`.
  /// The engine sums and casts them to the inputs' shapes.
  virtual void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) = 0;

  /// For a non-overlapping view of the node's one input: the same view of `whole`. The engine
  /// accumulates the gradient there, so the backward of n rows costs no more than their base.
  virtual Tensor part_of(const Tensor& /*whole*/) const { return {}; }

  /// For a node that replaces a whole graph, where one output may be computed from another: throws
  /// if part of this output's gradient would arise only inside the node.
  virtual void require_whole_gradient(Operands /*gradients*/, std::uint32_t /*output*/) const {}

  /// Drops what it saved, after a pass that does not retain the graph.
  virtual void release_saved() {}

  const Edges& inputs() const { return inputs_; }
  /// A unique sequence number, higher than that of any node which this one points to.
  std::uint64_t number() const { return number_; }

  Edge add_output(const Spec& spec);
  Edge add_output(const Tensor& like);
  /// The gradient of an output, or zeros if only other outputs have one.
  Tensor gradient_or_zeros(Operands gradients, std::size_t output) const;

  detail::SmallVector<Shape, 1> outputs;
  /// Hooks and retained gradients on the outputs. Usually null.
  std::unique_ptr<Observers> observers;

 protected:
  /// For a node that runs after all that are made the other way.
  struct Last {};
  explicit Node(Last);

 private:
  Edges inputs_;
  std::uint64_t number_;
};

/// If set, returns the tensor that this thread saves instead of the given one.
extern thread_local std::function<Tensor(const Tensor&)> before_saving;

class SavedTensor;

/// Stands for a saved tensor that is computed when it is needed.
struct DeferredSave {
  virtual ~DeferredSave() = default;
  virtual const SavedTensor& get() = 0;
};

/// Sees what this thread's nodes read and save, outside a capture. For checkpointing.
struct SaveInterceptor {
  virtual ~SaveInterceptor() = default;
  virtual void note_read(const Tensor& tensor) = 0;
  /// If it returns null, the tensor is saved as usual.
  virtual std::shared_ptr<DeferredSave> defer(const Tensor& tensor) = 0;
};
extern constinit thread_local SaveInterceptor* save_interceptor;

/// Whether this thread saves copies, so that a later write does not spoil a backward pass.
extern constinit thread_local bool saves_copies;
/// Whether this thread's backward pass is to be differentiated by its gradients, as for `jvp`.
extern constinit thread_local bool needs_linear_gradients;

/// A tensor saved for a backward pass. All saving goes through here. It is a detached alias, so it
/// keeps the tensor's storage and geometry even if the tensor's own change later.
class SavedTensor {
 public:
  SavedTensor() = default;
  /// The tensor may be undefined.
  explicit SavedTensor(const Tensor& tensor);

  /// The tensor, with this history if gradients are on. Throws if it was overwritten or released.
  Tensor unpack(Node* history, std::uint32_t output) const;
  void release();

 private:
  Tensor alias_;
  std::shared_ptr<DeferredSave> deferred_;
  std::uint32_t version_ = 0;
  bool released_ = false;
};

}  // namespace limpid::autograd
