// Kernels of convolution.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/conv_pool.h>
#include "kernels/matmul/matrices.h"
#include "kernels/nn/conv.h"
#include "kernels/nn/conv_thin.h"

namespace limpid::kernels {
namespace {

using namespace ops;

Convolution convolution_of(const Conv2d& op, const Dims& in, const Dims& weight, const Dims& out) {
  return {in.size() == 4 ? in[0] : 1, op.groups, weight[1], weight[0] / op.groups,
          window_of(in, out, weight.slice(2), op.stride, op.padding, op.dilation)};
}

void conv2d(const Conv2d& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Convolution shape = convolution_of(op, in[0].sizes(), in[1].sizes(), out[0].sizes());
  if (in[0].dtype() == kFloat32 && !in[0].is_contiguous() && shape.in_channels == 1 &&
      is_thin(shape) && in[0].movedim(-3, -1).is_contiguous()) {
    const ReadAs<float> weight(in[1]), bias(in[2]);
    return convolve_thin(shape, detail::data<float>(in[0]), weight.data(), bias.data(),
                         detail::data<float>(out[0]), true);
  }
  with_sum_type(out[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> input(in[0]), weight(in[1]), bias(in[2]);
    write_as<T>(out[0], [&](T* result) {
      convolve(shape, input.data(), weight.data(), bias.data(), result);
    });
  });
}

void conv2d_backward_input(const Conv2dBackwardInput& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Convolution shape =
      convolution_of(op.forward(), op.input_size, in[1].sizes(), in[0].sizes());
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> grad(in[0]), weight(in[1]);
    write_as<T>(out[0], [&](T* result) {
      convolve_backward_input(shape, grad.data(), weight.data(), result);
    });
  });
}

void conv2d_backward_weight(const Conv2dBackwardWeight& op, Operands in, Operands out) {
  const Convolution shape =
      convolution_of(op.forward(), in[1].sizes(), op.weight_size, in[0].sizes());
  with_floating_sum_type(out[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> grad(in[0]), input(in[1]);
    write_as<T>(out[0], [&](T* result) {
      convolve_backward_filters(shape, grad.data(), input.data(), result);
    });
  });
}

}  // namespace

void install_images() {
  set_kernel<Conv2d>(conv2d);
  set_kernel<Conv2dBackwardInput>(conv2d_backward_input);
  set_kernel<Conv2dBackwardWeight>(conv2d_backward_weight);
}

}  // namespace limpid::kernels
