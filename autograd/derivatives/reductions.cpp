// Derivatives of reductions, scans and softmax.
#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/reductions.h>
#include <limpid/ops/scans.h>
#include "ops/precision.h"

#include <cmath>

namespace limpid::autograd {

using namespace ops;

namespace {

template <class Op>
Reduced reduced(const Backward<Op>& b) {
  return {b.op.dim, std::ssize(b.sizes(0))};
}

// Lets a tensor with the result's sizes broadcast against the operand.
template <class Op>
Tensor aligned(const Backward<Op>& b, Tensor tensor) {
  if (b.op.keepdim || tensor.dim() == 0) return tensor;
  const Reduced dims = reduced(b);
  for (int64_t d = 0; d < std::ssize(b.sizes(0)); ++d) {
    if (dims.has(d)) tensor = tensor.unsqueeze(d);
  }
  return tensor;
}

// Broadcasts each result's share back to the elements that were reduced into it.
template <class Op>
Tensor spread(const Backward<Op>& b, const Tensor& shares) {
  return aligned(b, shares.to(b.dtype(0))).expand(b.sizes(0));
}

Tensor var_gradient(const Backward<Var>& b) {
  const Tensor self = b.in(0);
  const double factor = 2 / b.op.divisor(reduced(b).count(self.sizes()));
  return aligned(b, b.grad() * factor) * (self - self.mean(b.op.dim.value_or(Dims()), true));
}

// Where all elements are equal the gradient is zero, as in PyTorch.
Tensor std_gradient(const Backward<Std>& b) {
  const Tensor self = precise(b.in(0)), result = precise(b.out());
  const Tensor centered = self - self.mean(b.op.dim.value_or(Dims()), true);
  return centered / aligned(b, result.masked_fill(result == 0, HUGE_VAL)) *
         aligned(b, precise(b.grad()) / b.op.divisor(reduced(b).count(self.sizes())));
}

// Ties share the gradient equally. As in PyTorch, so do NaNs in a full reduction, while in a
// reduction over given dimensions a NaN makes the gradient of its whole slice NaN.
template <class Op>
Tensor extreme_gradient(const Backward<Op>& b) {
  const Tensor self = b.in(0);
  Tensor chosen = self.eq(aligned(b, b.out()));
  if (b.op.dim.empty()) chosen = chosen.logical_or(self.isnan());
  return aligned(b, b.grad()) / chosen.sum(b.op.dim, true) * chosen;
}

Tensor logsumexp_gradient(const Backward<Logsumexp>& b) {
  return aligned(b, b.grad()) * (b.in(0) - aligned(b, b.out())).exp();
}

Tensor cumsum_gradient(const Backward<Cumsum>& b) {
  return b.grad().flip(b.op.dim).cumsum(b.op.dim).flip(b.op.dim);
}

Tensor products_before(const Tensor& x, int64_t dim) {
  return cat({ones_like(x.slice(dim, 0, 1)), call(RunningProduct{dim}, x.slice(dim, 0, -1))}, dim);
}

Tensor product_gradient(const Backward<FloatProduct>& b) {
  const int64_t dim = b.op.dim;
  if (b.sizes(0).empty()) return b.grad();
  const Tensor x = b.in(0).to(kFloat64), grad = b.op.keepdim ? b.grad() : b.grad().unsqueeze(dim);
  return products_before(x, dim) * products_before(x.flip(dim), dim).flip(dim) * grad;
}

// The product before an element, times `rest[i] = grad[i] + x[i + 1] * rest[i + 1]`. Nothing is
// divided, so zeros need no care. Each round doubles the terms that an element of `rest` has.
Tensor running_product_gradient(const Backward<RunningProduct>& b) {
  const int64_t dim = b.op.dim;
  if (b.grad().numel() <= 1) return b.grad();
  const Tensor x = b.in(0).to(kFloat64);
  Tensor rest = b.grad().to(kFloat64), factor = x.slice(dim, 1);
  for (int64_t reach = 1; reach < x.size(dim); reach *= 2) {
    rest = cat({addcmul(rest.slice(dim, 0, -reach), factor, rest.slice(dim, reach)),
                rest.slice(dim, -reach)},
               dim);
    factor = factor.slice(dim, 0, -reach) * factor.slice(dim, reach);
  }
  return products_before(x, dim) * rest;
}

template <bool kLog>
Tensor softmax_gradient(const Backward<SoftmaxOf<kLog>>& b) {
  return call(SoftmaxBackwardOf<kLog>{b.op.dim}, b.grad(), b.out());
}

template <class Op>
Tensor total(const Backward<Op>& b, const Tensor& terms) {
  return terms.sum(b.op.dim, true);
}

}  // namespace

void install_scans() {
  derive<FloatProduct>({{in(0), product_gradient}});
  derive<RunningProduct>({{in(0), running_product_gradient}});
}

void install_reductions() {
  derive<Sum>({{{}, [](auto& b) { return spread(b, b.grad()); }}});
  derive<NanSum>({{in(0), [](auto& b) { return where(b.in(0).isnan(), 0, spread(b, b.grad())); }}});
  derive<Mean>({{{}, [](auto& b) { return spread(b, b.grad() / reduced(b).count(b.sizes(0))); }}});
  derive<Var>({{in(0), var_gradient}});
  derive<Std>({{in(0) | out(0), std_gradient}});
  derive<Amax>({{in(0) | out(0), extreme_gradient}});
  derive<Amin>({{in(0) | out(0), extreme_gradient}});
  derive<Logsumexp>({{in(0) | out(0), logsumexp_gradient}});
  derive<Cumsum>({{{}, cumsum_gradient}});
  derive<Softmax>({{out(0), softmax_gradient<false>}});
  derive<LogSoftmax>({{out(0), softmax_gradient<true>}});
  derive<SoftmaxBackward>({{in(1), [](auto& b) { return call(b.op, b.grad(), b.in(1)); }},
                           {in(0) | in(1), [](auto& b) {
                              return b.grad() * (b.in(0) - total(b, b.in(0) * b.in(1))) -
                                     b.in(0) * total(b, b.grad() * b.in(1));
                            }}});
  derive<LogSoftmaxBackward>(
      {{in(1), [](auto& b) { return b.grad() - total(b, b.grad() * b.in(1).exp()); }},
       {in(0) | in(1), [](auto& b) { return b.grad() * b.in(1).exp() * -total(b, b.in(0)); }}});
  derive<Argmax>({});
  derive<Argmin>({});
  derive<Argtopk>({});
}

}  // namespace limpid::autograd
