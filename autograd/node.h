// The history that a backward pass runs through: nodes, each pointing at those that made its
// inputs. Internal to the library.
//
// A node holds no tensor that has a history, so histories have no cycles. A pass keeps its own
// state elsewhere, so passes may nest, or share nodes between threads.
#pragma once

#include <limpid/autograd/derivative.h>
#include <limpid/autograd/engine.h>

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

/// What a gradient has in common with its tensor.
struct Shape {
  Shape() {}
  explicit Shape(const Spec& spec) : sizes(spec.sizes), dtype(spec.dtype) {}

  Dims sizes;
  DType dtype = kFloat32;
};

struct Observers;

class Node : public GradFn {
 public:
  /// With an edge for each input, null if it needs no gradient.
  explicit Node(Edges inputs);
  /// Frees the nodes that only this one holds, without recursion.
  ~Node() override;

  /// Given a gradient for at least one output, sets `results[i]` for each input that is `wanted`.
  /// The engine sums and casts them to the inputs' shapes.
  virtual void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) = 0;

  /// For a node that shows some elements of its one input, each once: those elements of `whole`,
  /// as a view. The engine adds the gradient there, so n rows cost no more than their base.
  virtual Tensor part_of(const Tensor& /*whole*/) const { return {}; }

  /// For a node that stands for many, where one output may be computed from another: throws if
  /// part of this output's gradient would arrive only inside the node.
  virtual void require_whole_gradient(Operands /*gradients*/, std::uint32_t /*output*/) const {}

  /// Drops what it saved, after a pass that does not retain the graph.
  virtual void release_saved() {}

  const Edges& inputs() const { return inputs_; }
  /// Unique, and higher than that of any node which this one leads to.
  std::uint64_t number() const { return number_; }

  Edge add_output(const Spec& spec);
  /// The gradient of an output, or zeros if only other outputs have one.
  Tensor gradient_or_zeros(Operands gradients, std::size_t output) const;

  detail::SmallVector<Shape, 1> outputs;
  /// Who is to see the outputs' gradients. Usually null.
  std::unique_ptr<Observers> observers;

 protected:
  /// For a node that runs after all that are made the other way.
  struct Last {};
  explicit Node(Last);

 private:
  Edges inputs_;
  std::uint64_t number_;
};

/// If set, gives the tensor that this thread saves in another's place.
extern thread_local std::function<Tensor(const Tensor&)> before_saving;

/// A tensor kept for a backward pass. All saving goes through here. It is an alias with no history,
/// so it keeps the storage and geometry that the tensor had, whatever becomes of the tensor.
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
  std::uint32_t version_ = 0;
  bool released_ = false;
};

}  // namespace limpid::autograd
