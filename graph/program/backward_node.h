// The single autograd node that a call of a program becomes. Internal to the library.
#pragma once

#include "autograd/node.h"
#include "core/mutex.h"
#include "graph/program/program.h"

#include <map>

namespace limpid::detail {

/// Shared by all the backward nodes of a program. A tensor that the program holds may point to such
/// a node, so to avoid a cycle this holds neither the program nor its tensors.
class BackwardPass {
 public:
  BackwardPass(const Program& program, RunnerFactory factory)
      : graph(program.backward), tangents(program.plan.tangents), factory_(std::move(factory)) {}

  /// The graph, pruned of absent tangents and unwanted gradients. After the gradients it may output
  /// flags; see `flag_optional_gradients`.
  struct Pruned {
    Graph graph;
    Runner run;
  };
  /// `pattern` says which tangents are present, then which gradients are wanted.
  const Pruned& pruned_for(const std::vector<bool>& pattern) const;

  const Graph graph;
  const std::vector<Plan::Tangent> tangents;

 private:
  RunnerFactory factory_;
  mutable detail::Mutex mutex_;
  mutable std::map<std::vector<bool>, Pruned> pruned_;
};

/// It has an output for each of the plan's tangents, and an input for each of its targets.
class BackwardNode final : public autograd::Node {
 public:
  BackwardNode(std::shared_ptr<const BackwardPass> pass, autograd::Edges targets,
               std::vector<autograd::SavedTensor> saved);

  std::string name() const override { return "captured program"; }
  void apply(Operands gradients, std::span<const bool> wanted,
             autograd::Gradients& results) override;
  void require_whole_gradient(Operands gradients, std::uint32_t output) const override;
  void release_saved() override;

  /// Call with a tensor on each of the plan's storages in turn, undefined if it is not `saved`. If
  /// one is then written, a backward pass throws as it would in eager mode.
  void watch(const Tensor& tensor) { watched_.emplace_back(tensor); }

 private:
  void require_whole_where_watched(Operands gradients) const;

  std::shared_ptr<const BackwardPass> pass_;
  std::vector<autograd::SavedTensor> saved_, watched_;
};

/// Gives the gradients that a node computed from `tangents` a `grad_fn` that throws, so that a
/// second derivative is never silently zero.
void refuse_second_derivative(const autograd::Node& source, Operands tangents,
                              autograd::Gradients& gradients);

}  // namespace limpid::detail
