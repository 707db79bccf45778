// What `nll_loss` and `cross_entropy_loss` come down to.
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

}  // namespace limpid::ops
