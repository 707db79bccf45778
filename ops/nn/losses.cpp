#include "ops/nn/losses.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/composite.h"

namespace limpid {

using namespace ops;

namespace {

void check_reduction(int64_t reduction) {
  require(reduction >= Reduction::None && reduction <= Reduction::Sum,
          "expected a reduction of 0 (None), 1 (Mean) or 2 (Sum), got {}", reduction);
}

void check_scores(const Spec& scores, const Tensor& weight) {
  require(is_floating(scores.dtype) && scores.rank() > 0,
          "expected floating-point scores of sizes [classes] or [batch, classes, ...], got {}",
          scores);
  if (!weight.defined()) return;
  const int64_t classes = scores.sizes[class_dim(scores.rank())];
  require(weight.sizes() == classes, "expected a weight for each of {} classes, got sizes {}",
          classes, weight.sizes());
}

Spec loss_spec(const Spec& scores, const Tensor& target, const Tensor& weight, int64_t reduction) {
  check_scores(scores, weight);
  check_reduction(reduction);
  require(!weight.defined() || weight.dtype() == scores.dtype,
          "expected a weight of the scores' {}, got {}", scores.dtype,
          weight.defined() ? weight.dtype() : scores.dtype);
  require(target.dtype() == kInt64 || target.dtype() == kUInt8,
          "expected a target of int64 or uint8 class indexes, got {}; use to(kInt64)",
          target.dtype());
  Dims sizes = scores.sizes;
  sizes.erase_at(class_dim(scores.rank()));
  require(target.sizes() == sizes, "expected a target of sizes {} for scores of sizes {}, got {}",
          sizes, scores.sizes, target.sizes());
  return {reduction == Reduction::None ? sizes : Dims(), scores.dtype};
}

// The one target of scores without a batch may come as a list of one.
Tensor class_indexes(const Tensor& target, const Tensor& scores) {
  return scores.dim() == 1 && target.sizes() == 1 ? target.squeeze(0) : target;
}

// Minus the weighted sum over the classes.
Tensor total_surprise(const Tensor& terms, const Tensor& weight) {
  const int64_t dim = class_dim(terms.dim());
  if (!weight.defined()) return terms.sum(dim).neg();
  Dims sizes = Dims::filled(terms.dim() - dim, 1);
  sizes[0] = terms.size(dim);
  return (terms * weight.view(sizes)).sum(dim).neg();
}

}  // namespace

Tensor ops::reduced(const Tensor& losses, int64_t reduction) {
  check_reduction(reduction);
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Mean ? losses.mean() : losses.sum();
}

Specs NllLoss::shape(Operands in) const {
  return {loss_spec(in[0].spec(), in[1], in[2], reduction),
          {Dims(), promote_types(in[0].dtype(), kFloat32)}};
}

Spec NllLossBackward::shape(Operands in) const {
  const Tensor &grad = in[0], &target = in[1], &total_weight = in[3];
  Dims sizes = target.sizes();
  sizes.insert_at(class_dim(target.dim() + 1), classes);
  Spec scores(sizes, grad.dtype());
  const Spec loss = loss_spec(scores, target, in[2], reduction);
  require(grad.sizes() == loss.sizes, "expected a gradient of {}, got {}", loss, grad.spec());
  require(total_weight.dim() == 0, "expected a 0-dim total_weight, got sizes {}",
          total_weight.sizes());
  return scores;
}

Tensor mse_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  return with_op_name("mse_loss", [&] {
    require(self.is_floating_point() || target.is_floating_point(),
            "expected floating-point tensors, got {} and {}; use to(kFloat32)", self.dtype(),
            target.dtype());
    return reduced((self - target).square(), reduction);
  });
}

Tensor nll_loss(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                int64_t ignore_index) {
  return with_op_name("nll_loss", [&] {
    return call(NllLoss{reduction, ignore_index}, self, class_indexes(target, self), weight);
  });
}

Tensor cross_entropy_loss(const Tensor& self, const Tensor& target, const Tensor& weight,
                          int64_t reduction, int64_t ignore_index, double label_smoothing) {
  return with_op_name("cross_entropy_loss", [&] {
    check_scores(self.spec(), weight);
    require(label_smoothing >= 0 && label_smoothing <= 1,
            "expected label_smoothing from 0 to 1, got {}", label_smoothing);
    const int64_t dim = class_dim(self.dim());
    const Tensor logs = self.log_softmax(dim);
    const double kept = 1 - label_smoothing;
    const double spread = label_smoothing / static_cast<double>(self.size(dim));

    if (target.sizes() == self.sizes() && target.is_floating_point()) {
      require(ignore_index < 0, "expected no ignore_index with a target of probabilities, got {}",
              ignore_index);
      const Tensor wanted = label_smoothing > 0 ? target * kept + spread : target;
      return reduced(total_surprise(logs * wanted, weight), reduction);
    }

    const Tensor classes = class_indexes(target, self);
    const Results nll = call_all(NllLoss{reduction, ignore_index}, logs, classes, weight);
    if (label_smoothing == 0) return nll[0];
    Tensor smooth = total_surprise(logs, weight).masked_fill(classes.to(kInt64) == ignore_index, 0);
    if (reduction != Reduction::None) smooth = smooth.sum(nll[1].dtype());
    if (reduction == Reduction::Mean) smooth = smooth / nll[1];
    return (nll[0] * kept + smooth * spread).to(self.dtype());
  });
}

void declare_losses() {
  declare<NllLoss, NllLossBackward>();
  declare_composite("mse_loss(Tensor self, Tensor target, int reduction=1) -> Tensor", mse_loss);
  for (const char* name : {"nll_loss", "nll_loss2d", "nll_loss_nd"}) {
    declare_composite(text("{}(Tensor self, Tensor target, Tensor? weight=None, int reduction=1,"
                           " int ignore_index=-100) -> Tensor",
                           name),
                      nll_loss);
  }
  declare_composite(
      "cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=1,"
      " int ignore_index=-100, float label_smoothing=0.0) -> Tensor",
      cross_entropy_loss);
}

}  // namespace limpid
