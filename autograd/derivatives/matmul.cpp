// Derivatives of the matrix products.
#include "ops/matmul.h"

#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>
#include "autograd/derivatives/scaled.h"

namespace limpid::autograd {
namespace {

using namespace ops;

// The result's gradient, with the dimension that a vector operand drops put back.
Tensor grad_as_matrices(const SavedCall& b) {
  const Tensor grad = b.sizes(1).size() == 1 ? b.grad().unsqueeze(-1) : b.grad();
  return b.sizes(0).size() == 1 ? grad.unsqueeze(-2) : grad;
}

// x * y, as the gradient of operand `i`. If that operand is broadcast over a batch, the sum over
// the batch is folded into one product, so no per-sample gradient is materialised.
Tensor gradient_of(const SavedCall& b, std::size_t i, const Tensor& x, const Tensor& y) {
  if (x.dim() > 2 && b.sizes(i).size() <= 2) {
    return gradient_of(b, i, as_rows(x.mT()).t(), as_rows(y));
  }
  // With its operand's layout, a weight's gradient can become its `grad` without a copy.
  return b.is_column_major(i) ? matmul(y.t(), x.t()).t() : matmul(x, y);
}

Tensor left_gradient(const Backward<Matmul>& b) {
  const Tensor right = b.in(1);
  return gradient_of(b, 0, grad_as_matrices(b), right.dim() == 1 ? right.unsqueeze(0) : right.mT());
}

Tensor right_gradient(const Backward<Matmul>& b) {
  const Tensor left = b.in(0);
  const Tensor gradient =
      gradient_of(b, 1, left.dim() == 1 ? left.unsqueeze(1) : left.mT(), grad_as_matrices(b));
  return b.sizes(1).size() == 1 ? gradient.squeeze(-1) : gradient;
}

// A weight that is a vector counts as one row.
Tensor input_gradient(const Backward<Linear>& b) {
  const Tensor weight = b.in(1);
  if (weight.dim() == 1) return b.grad().unsqueeze(-1) * weight;
  return gradient_of(b, 0, b.grad(), weight);
}

Tensor weight_gradient(const Backward<Linear>& b) {
  const Tensor rows = as_rows(b.in(0));
  if (b.sizes(1).size() == 1) return matmul(b.grad().flatten(), rows);
  return gradient_of(b, 1, as_rows(b.grad()).t(), rows);
}

}  // namespace

void install_products() {
  derive<Matmul>({{in(1), left_gradient}, {in(0), right_gradient}});
  derive<Linear>(
      {{in(1), input_gradient}, {in(0), weight_gradient}, {{}, [](auto& b) { return b.grad(); }}});
  derive<Addmm>(
      {{{}, [](auto& b) { return scaled(b.grad(), b.op.beta); }},
       {in(2),
        [](auto& b) { return scaled(gradient_of(b, 1, b.grad(), b.in(2).t()), b.op.alpha); }},
       {in(1),
        [](auto& b) { return scaled(gradient_of(b, 2, b.in(1).t(), b.grad()), b.op.alpha); }}});
}

}  // namespace limpid::autograd
