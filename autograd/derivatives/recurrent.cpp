// The derivative of an LSTM. With every state known, the gates of all steps are found again at
// once, and so is the weight's gradient. Only what flows from step to step needs a loop.
#include <limpid/ops/recurrent.h>

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "ops/precision.h"

namespace limpid::autograd {
namespace {

using namespace ops;

// The state that each step starts from.
Tensor before_each(const LstmSweep& op, const Tensor& first, const Tensor& after_each) {
  return precise(op.backwards ? cat({after_each.slice(0, 1), first.unsqueeze(0)})
                              : cat({first.unsqueeze(0), after_each.slice(0, 0, -1)}));
}

void lstm_sweep(const Backward<LstmSweep>& b, Gradients& gradients) {
  const Tensor old_h = before_each(b.op, b.in(1), b.out(0)),
               old_c = before_each(b.op, b.in(2), b.out(1));
  const Tensor weight = precise(b.in(3)), squashed = precise(b.out(1)).tanh();
  const std::vector<Tensor> sums = (linear(old_h, weight) + b.in(0)).chunk(4, 2);
  const Tensor input = sums[0].sigmoid(), forget = sums[1].sigmoid(), fresh = sums[2].tanh(),
               output = sums[3].sigmoid();
  // How h moves with c; then how c moves with the first three sums, and h with the last.
  const Tensor h_by_c = call(TanhBackward{}, output, squashed);
  const Tensor slopes =
      cat({call(SigmoidBackward{}, fresh, input), call(SigmoidBackward{}, old_c, forget),
           call(TanhBackward{}, input, fresh), call(SigmoidBackward{}, squashed, output)},
          2);

  const Tensor given_h = b.grad(0), given_c = b.grad(1);
  const int64_t steps = slopes.size(0);
  std::vector<Tensor> of_sums(steps);
  Tensor of_h = old_h.new_zeros(b.sizes(1)), of_c = of_h;
  for (int64_t i = steps; i-- > 0;) {
    const int64_t at = b.op.place(i, steps);
    of_h = of_h + given_h[at];
    of_c = addcmul(of_c + given_c[at], of_h, h_by_c[at]);
    of_sums[at] = cat({of_c, of_c, of_c, of_h}, 1) * slopes[at];
    of_h = mm(of_sums[at], weight);
    of_c = of_c * forget[at];
  }
  const Tensor of_gates = stack(of_sums);
  if (b.wants(0)) gradients[0] = of_gates;
  if (b.wants(1)) gradients[1] = of_h;
  if (b.wants(2)) gradients[2] = of_c;
  if (b.wants(3)) gradients[3] = mm(of_gates.flatten(0, 1).t(), old_h.flatten(0, 1));
}

}  // namespace

void install_recurrent() {
  derive<LstmSweep>([](auto&, Slots) { return in_from(0) | out(0) | out(1); }, lstm_sweep);
}

}  // namespace limpid::autograd
