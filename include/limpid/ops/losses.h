// What `nll_loss`, `cross_entropy_loss` and `binary_cross_entropy` come down to.
//
// Scores are [classes] or [batch, classes, ...], and the target has their sizes without the
// classes. The kernels refuse a target that is neither a class nor `ignore_index`.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// The loss, and in at least float32 the total weight of the targets, which a mean divides by.
struct NllLoss {
  static constexpr auto schema =
      "nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction,"
      " int ignore_index) -> (Tensor, Tensor)";
  static constexpr Traits traits = kChecksValues;
  int64_t reduction, ignore_index;
  Specs shape(Operands in) const;
};

/// The gradient of the scores.
struct NllLossBackward {
  static constexpr auto schema =
      "nll_loss_backward(Tensor grad, Tensor target, Tensor? weight, Tensor total_weight,"
      " int classes, int reduction, int ignore_index) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  int64_t classes, reduction, ignore_index;
  Spec shape(Operands in) const;
};

/// The loss of each probability, with logarithms of at least -100. Its gradient is finite at 0
/// and 1.
struct BinaryCrossEntropy {
  static constexpr auto schema =
      "binary_cross_entropy_forward(Tensor self, Tensor target) -> Tensor";
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
