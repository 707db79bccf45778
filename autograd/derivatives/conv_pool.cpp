// Derivatives of convolution and pooling. Each operator here is linear in each operand, or picks
// elements, so the operators and their backward operators are each other's derivatives.
#include <limpid/ops/conv_pool.h>

#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "ops/precision.h"

namespace limpid::autograd {
namespace {

using namespace ops;

Tensor to_input(const Conv2d& op, const Tensor& grad, const Tensor& weight, const Dims& sizes) {
  return call(Conv2dBackwardInput{sizes, op.stride, op.padding, op.dilation, op.groups}, grad,
              weight);
}

Tensor to_weight(const Conv2d& op, const Tensor& grad, const Tensor& input, const Dims& sizes) {
  return call(Conv2dBackwardWeight{sizes, op.stride, op.padding, op.dilation, op.groups}, grad,
              input);
}

Tensor to_bias(const Backward<Conv2d>& b) {
  const Tensor grad = b.grad();
  if (grad.numel() == 0) return b.zeros(2);  // With no input channels it has none of the bias's.
  return grad.sum(grad.dim() == 4 ? Dims{0, 2, 3} : Dims{1, 2});
}

void derive_convolution() {
  derive<Conv2d>({{in(1), [](auto& b) { return to_input(b.op, b.grad(), b.in(1), b.sizes(0)); }},
                  {in(0), [](auto& b) { return to_weight(b.op, b.grad(), b.in(0), b.sizes(1)); }},
                  {{}, to_bias}});
  derive<Conv2dBackwardInput>(
      {{in(1), [](auto& b) { return call(b.op.forward(), b.grad(), b.in(1), Tensor()); }},
       {in(0), [](auto& b) { return to_weight(b.op.forward(), b.in(0), b.grad(), b.sizes(1)); }}});
  derive<Conv2dBackwardWeight>(
      {{in(1), [](auto& b) { return call(b.op.forward(), b.in(1), b.grad(), Tensor()); }},
       {in(0), [](auto& b) { return to_input(b.op.forward(), b.in(0), b.grad(), b.sizes(1)); }}});
}

// The maxima are recomputed, so the forward pass need not write or save indexes.
Tensor to_maxima(const Backward<MaxPool2d>& b) {
  const auto& [kernel_size, stride, padding, dilation, ceil_mode] = b.op;
  const Tensor places =
      call(MaxPool2dIndices{kernel_size, stride, padding, dilation, ceil_mode}, b.in(0));
  const Tensor grad = precise(b.grad()).flatten(-2);
  Dims planes = grad.sizes();
  planes.back() = product(b.sizes(0).slice(grad.dim() - 1));
  return zeros(planes, grad.options()).scatter_add_(-1, places.flatten(-2), grad).view(b.sizes(0));
}

Tensor share_out(const Backward<AvgPool2d>& b) {
  const auto& [kernel_size, stride, padding, ceil_mode, counts_padding, divisor] = b.op;
  return call(AvgPool2dBackward{b.sizes(0), kernel_size, stride, padding, ceil_mode, counts_padding,
                                divisor},
              b.grad());
}

void derive_pooling() {
  derive<MaxPool2d>({{in(0), to_maxima}});
  derive<AvgPool2d>({{{}, share_out}});
  derive<AvgPool2dBackward>({{{}, [](auto& b) { return call(b.op.forward(), b.grad()); }}});
  derive<AdaptiveAvgPool2d>(
      {{{}, [](auto& b) { return call(AdaptiveAvgPool2dBackward{b.sizes(0)}, b.grad()); }}});
  derive<AdaptiveAvgPool2dBackward>({{{}, [](auto& b) {
                                        return adaptive_avg_pool2d(
                                            b.grad(), b.sizes(0).slice(b.sizes(0).size() - 2));
                                      }}});
}

}  // namespace

void install_images() {
  derive_convolution();
  derive_pooling();
}

}  // namespace limpid::autograd
