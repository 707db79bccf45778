// The derivative of `scatter_combine`, and of the copy that checks values.
#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/gathers.h>

namespace limpid::autograd {
namespace {

using ops::ScatterCombine;

// Values that tie share the gradient equally.
void extreme_gradients(const Backward<ScatterCombine>& b, Gradients& gradients) {
  const auto at_index = [&](const Tensor& tensor) { return tensor.gather(b.op.dim, b.in(1)); };
  const Tensor kept = b.in(0) == b.out(), won = b.in(2) == at_index(b.out());
  const Tensor share = b.grad() / kept.to(kInt64).scatter_add(b.op.dim, b.in(1), won.to(kInt64));
  if (b.wants(0)) gradients[0] = share * kept;
  if (b.wants(2)) gradients[2] = at_index(share) * won;
}

// A factor's gradient is the product of the others. Zeros are counted, since they cannot be divided
// out.
void product_gradients(const Backward<ScatterCombine>& b, Gradients& gradients) {
  const auto at_index = [&](const Tensor& tensor) { return tensor.gather(b.op.dim, b.in(1)); };
  if (b.wants(0)) gradients[0] = call(b.op, b.grad(), b.in(1), b.in(2));
  if (!b.wants(2)) return;
  const Tensor is_zero = (b.in(2) == 0).to(kInt64), factors = where(b.in(2) == 0, 1, b.in(2));
  const Tensor zero_count =
      at_index(zeros_like(b.in(0), kInt64).scatter_add(b.op.dim, b.in(1), is_zero));
  const Tensor product = at_index(call(b.op, b.grad() * b.in(0), b.in(1), factors));
  gradients[2] = where(zero_count > is_zero, 0, product / factors);
}

}  // namespace

void install_scatter_reduce() {
  derive<ScatterCombine>(
      [](const ScatterCombine& op, Slots) {
        return in(0) | in(1) | in(2) | out(0).when(op.reduce != "prod");
      },
      [](const Backward<ScatterCombine>& b, Gradients& gradients) {
        (b.op.reduce == "prod" ? product_gradients : extreme_gradients)(b, gradients);
      });
  derive<ops::AssertAll>({{{}, [](auto& b) { return b.grad(); }}});
}

}  // namespace limpid::autograd
