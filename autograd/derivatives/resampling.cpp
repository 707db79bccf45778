// The derivatives of the interpolations.
#include <limpid/ops/resampling.h>

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/nn/grid_sampling.h"
#include "ops/precision.h"

namespace limpid::autograd {
namespace {

using namespace ops;

Tensor to_weight(const Tensor& slices, const Tensor& index, const Tensor& results) {
  const Tensor taps = slices.index_select(1, index.flatten()).unflatten(1, index.sizes());
  return (taps * precise(results).unsqueeze(2)).sum({0, 3});
}

}  // namespace

void install_upsampling() {
  derive<Resample>(
      {{in(1) | in(2),
        [](auto& b) { return call(ResampleBackward{b.sizes(0)[1]}, b.grad(), b.in(1), b.in(2)); }},
       {},
       {in(0) | in(1), [](auto& b) { return to_weight(b.in(0), b.in(1), b.grad()); }}});
  derive<ResampleBackward>(
      {{in(1) | in(2), [](auto& b) { return call(Resample{}, b.grad(), b.in(1), b.in(2)); }},
       {},
       {in(0) | in(1), [](auto& b) { return to_weight(b.grad(), b.in(1), b.in(0)); }}});
  derive<GridSample>(
      [](const GridSample&, Slots wanted) { return in(1) | in(0).when(wanted.has(in(1))); },
      [](const Backward<GridSample>& b, Gradients& gradients) {
        const auto [of_input, of_grid] =
            grid_sample_gradients(b.op, b.grad(), b.sizes(0), b.wants(1) ? b.in(0) : Tensor(),
                                  b.in(1), {b.wants(0), b.wants(1)});
        gradients[0] = of_input;
        gradients[1] = of_grid;
      });
}

}  // namespace limpid::autograd
