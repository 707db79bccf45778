// Derivatives of attention. The gradients of the query, the key and the value come from a kernel
// that holds a strip of scores at a time. Only the gradient of a mask, and second derivatives, make
// the whole matrix.
#include "ops/nn/attention.h"

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/precision.h"

namespace limpid::autograd {
namespace {

using namespace ops;

enum Operand : std::uint8_t { kQuery, kKey, kValue, kMask, kGrad };

// The adjoint of `repeat_heads`.
Tensor sum_heads(const Tensor& repeated, const Dims& sizes) {
  if (repeated.sizes() == sizes) return repeated;
  Dims grouped = sizes;
  grouped.insert_at(repeated.dim() - 2, repeated.size(-3) / sizes[repeated.dim() - 3]);
  return repeated.reshape(grouped).sum(-3);
}

// Each row minus its mean under `weights`. Multiplied by them, that is the derivative of softmax.
Tensor centred(const Tensor& rows, const Tensor& weights) {
  return rows - (rows * weights).sum(-1, true);
}

Tensor mask_gradient(const Backward<Attention>& b) {
  const Tensor weights = b.op.weights(b.in(kQuery), b.in(kKey), b.in(kMask));
  const Tensor value = repeat_heads(precise(b.in(kValue)), b.in(kQuery));
  return weights * centred(matmul(precise(b.grad()), value.mT()), weights);
}

Slots first_order_saves(const Attention&, Slots wanted) {
  const Slots scores = in(kQuery) | in(kKey) | in(kMask);
  return scores | in(kValue).when(wanted.has(scores));
}

void first_order(const Backward<Attention>& b, Gradients& grads) {
  if (b.wants(kMask)) grads[kMask] = mask_gradient(b);
  const bool reads_value = b.wants(kQuery) || b.wants(kKey);
  if (!reads_value && !b.wants(kValue)) return;
  const Results results =
      call_all(AttentionBackward{b.op.is_causal, b.op.scale}, b.in(kQuery), b.in(kKey),
               reads_value ? b.in(kValue) : b.zeros(kValue), b.in(kMask), b.grad());
  for (const Operand i : {kQuery, kKey, kValue}) {
    if (b.wants(i)) grads[i] = results[i];
  }
}

// With weights P, and S = P * centred(G V') the gradient of the scores, the operator's results are
// scale S K, scale S' Q and P' G. Their gradients A, B and C make the sum to be differentiated
//   <S, T> + <P, G C'>,  where T = scale (A K' + Q B').
void second_order(const Backward<AttentionBackward>& b, Gradients& grads) {
  const double scale = b.op.scale;
  const Tensor q = precise(b.in(kQuery)), g = precise(b.in(kGrad));
  const auto for_each_head = [&](const Tensor& shared) { return repeat_heads(precise(shared), q); };
  const Tensor k = for_each_head(b.in(kKey)), v = for_each_head(b.in(kValue));
  const Tensor by_query = precise(b.grad(kQuery));
  const Tensor by_key = for_each_head(b.grad(kKey)), by_value = for_each_head(b.grad(kValue));

  const Tensor p = Attention{b.op.is_causal, scale}.weights(q, k, b.in(kMask));
  const Tensor d = centred(matmul(g, v.mT()), p), s = p * d;
  const Tensor t = centred((matmul(by_query, k.mT()) + matmul(q, by_key.mT())) * scale, p);
  const Tensor to_products = p * t;  // The gradient of G V'.
  const Tensor to_scores = p * centred(t * d + matmul(g, by_value.mT()), p);

  if (b.wants(kQuery)) grads[kQuery] = (matmul(to_scores, k) + matmul(s, by_key)) * scale;
  if (b.wants(kKey)) {
    const Tensor repeated = matmul(to_scores.mT(), q) + matmul(s.mT(), by_query);
    grads[kKey] = sum_heads(repeated, b.sizes(kKey)) * scale;
  }
  if (b.wants(kValue)) {
    grads[kValue] = sum_heads(matmul(to_products.mT(), g), b.sizes(kValue));
  }
  if (b.wants(kMask)) grads[kMask] = to_scores;
  if (b.wants(kGrad)) grads[kGrad] = matmul(to_products, v) + matmul(p, by_value);
}

}  // namespace

void install_attention() {
  derive<Attention>(first_order_saves, first_order);
  derive<AttentionBackward>([](const AttentionBackward&, Slots) { return in_from(0); },
                            second_order);
}

}  // namespace limpid::autograd
