// The derivative of the interpolations.
#include <limpid/ops/resampling.h>

#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>
#include "autograd/widened.h"

namespace limpid::autograd {
namespace {

using ops::Resample;

Tensor to_input(const Backward<Resample>& b) {
  const Tensor shares = (widened(b.grad()).unsqueeze(2) * b.in(2).unsqueeze(2)).flatten(1, 2);
  return shares.new_zeros(b.sizes(0)).index_add_(1, b.in(1).flatten(), shares);
}

Tensor to_weight(const Backward<Resample>& b) {
  const Tensor taps = b.in(0).index_select(1, b.in(1).flatten()).unflatten(1, b.sizes(1));
  return (taps * widened(b.grad()).unsqueeze(2)).sum({0, 3});
}

}  // namespace

void install_upsampling() {
  derive<Resample>({{in(1) | in(2), to_input}, {}, {in(0) | in(1), to_weight}});
}

}  // namespace limpid::autograd
