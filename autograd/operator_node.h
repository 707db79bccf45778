// The node that records a call of an operator and runs its derivative. Internal to the library.
#pragma once

#include <limpid/dispatch/call.h>
#include "autograd/node.h"

namespace limpid::autograd {

class OperatorNode final : public Node {
 public:
  /// Saves the operands that the derivative needs, so construct it before an in-place call runs.
  OperatorNode(const Call& call, Edges inputs);

  /// Adds the call's next result, and saves it if the derivative needs it. The edge is null if the
  /// result is non-differentiable.
  Edge add_result(const Tensor& result);

  std::string name() const override { return op_.op().name(form_); }
  void apply(Operands gradients, std::span<const bool> wanted, Gradients& results) override;
  Tensor part_of(const Tensor& whole) const override;
  void release_saved() override;

 private:
  friend class SavedCall;

  struct Saved {
    SavedTensor tensor;
    std::uint32_t slot;  // The results are numbered after the operands.
  };
  struct Operand : Shape {
    using Shape::Shape;
    bool present = false;
    bool column_major = false;
  };

  const Derivative* derivative() const { return op_.op().entry<Derivative>(); }
  bool has_history(std::size_t result) const;
  const SavedTensor* find_saved(std::size_t slot) const;

  BoundOp op_;
  Form form_;
  Slots saves_;
  detail::SmallVector<Operand, 2> operands_;
  detail::SmallVector<Saved, 2> saved_;
};

}  // namespace limpid::autograd
