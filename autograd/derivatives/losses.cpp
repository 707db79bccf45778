// Derivatives of the losses. The negative log-likelihood and its backward operator are linear, and
// each is the other's transpose.
#include "ops/nn/losses.h"
#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/precision.h"

namespace limpid::autograd {

using namespace ops;

namespace {

Tensor scores_gradient(const Backward<NllLoss>& b) {
  const Dims& sizes = b.sizes(0);
  const NllLossBackward backward{sizes[class_dim(std::ssize(sizes))], b.op.reduction,
                                 b.op.ignore_index};
  return call(backward, b.grad(), b.in(1), b.in(2), b.out(1));
}

Tensor loss_gradient(const Backward<NllLossBackward>& b) {
  return call(NllLoss{b.op.reduction, b.op.ignore_index}, b.grad(), b.in(1), b.in(2));
}

template <class Op>
Tensor refuse_weight(const Backward<Op>& /*b*/) {
  throw Error("nll_loss", "cannot give a gradient for the weight of the classes; detach it");
}

Tensor probability_gradient(const Backward<BinaryCrossEntropy>& b) {
  const Tensor p = precise(b.in(0));
  return b.grad() * (p - b.in(1)) / (p * (1 - p)).clamp_min(1e-12);
}

Tensor target_gradient(const Backward<BinaryCrossEntropy>& b) {
  const Tensor p = precise(b.in(0));
  return b.grad() * (p.neg().log1p().clamp_min(-100) - p.log().clamp_min(-100));
}

}  // namespace

void install_losses() {
  derive<NllLoss>({{in(1) | in(2) | out(1), scores_gradient}, {}, {{}, refuse_weight}})
      .constant(out(1));
  derive<NllLossBackward>({{in(1) | in(2), loss_gradient}, {}, {{}, refuse_weight}});
  derive<BinaryCrossEntropy>({{in(0) | in(1), probability_gradient}, {in(0), target_gradient}});
}

}  // namespace limpid::autograd
