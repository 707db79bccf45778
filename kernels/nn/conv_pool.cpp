// Kernels of convolution and pooling.
#include <limpid/kernels/kernel.h>
#include <limpid/ops/conv_pool.h>
#include "kernels/matmul/matrices.h"
#include "kernels/nn/conv.h"
#include "kernels/nn/pool.h"

namespace limpid::kernels {
namespace {

using namespace ops;

int64_t height(const Dims& sizes) { return sizes[sizes.size() - 2]; }
int64_t planes(const Tensor& images) { return product(images.sizes().slice(0, images.dim() - 2)); }

Window window_of(const Dims& in, const Dims& out, const Dims& taps, const Dims& stride,
                 const Dims& padding, const Dims& dilation) {
  const Dims& step = stride.empty() ? taps : stride;
  return {{height(in), height(out), taps.front(), step.front(), padding.front(), dilation.front()},
          {in.back(), out.back(), taps.back(), step.back(), padding.back(), dilation.back()}};
}

// ---- Convolution -------------------------------------------------------------------------------

Convolution convolution_of(const Conv2d& op, const Dims& in, const Dims& weight, const Dims& out) {
  return {in.size() == 4 ? in[0] : 1, op.groups, weight[1], weight[0] / op.groups,
          window_of(in, out, weight.slice(2), op.stride, op.padding, op.dilation)};
}

void conv2d(const Conv2d& op, Operands in, Operands out) {
  if (out[0].numel() == 0) return;
  const Convolution shape = convolution_of(op, in[0].sizes(), in[1].sizes(), out[0].sizes());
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

// ---- Pooling -----------------------------------------------------------------------------------

template <class Op>
void maxima(const Op& op, Operands in, Operands out) {
  const Window window =
      window_of(in[0].sizes(), out[0].sizes(), op.kernel_size, op.stride, op.padding, op.dilation);
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    const ReadAs<T> input(in[0]);
    const auto pool = [&](T* values, int64_t* places) {
      max_pool(window, planes(in[0]), input.data(), values, places);
    };
    if constexpr (std::is_same_v<Op, MaxPool2d>) {
      write_as<T>(out[0], [&](T* values) { pool(values, nullptr); });
    } else {
      write_as<int64_t>(out[0], [&](int64_t* places) { pool(nullptr, places); });
    }
  });
}

Averaging sliding(const AvgPool2d& op, const Dims& in, const Dims& out) {
  const Window window = window_of(in, out, op.kernel_size, op.stride, op.padding, 1);
  Averaging shape{height(in), in.back(), sliding_spans(window.y, op.count_include_pad),
                  sliding_spans(window.x, op.count_include_pad)};
  if (op.divisor_override) {
    for (Span& rows : shape.rows) rows.divisor = *op.divisor_override;
    for (Span& cols : shape.cols) cols.divisor = 1;
  }
  return shape;
}

Averaging adaptive(const Dims& in, const Dims& out) {
  return {height(in), in.back(), adaptive_spans(height(in), height(out)),
          adaptive_spans(in.back(), out.back())};
}

void average(const Averaging& shape, const Tensor& images, const Tensor& result) {
  with_sum_type(result.dtype(), [&]<class T>(T) {
    const ReadAs<T> input(images);
    write_as<T>(result,
                [&](T* means) { average_pool(shape, planes(images), input.data(), means); });
  });
}

void share_out(const Averaging& shape, const Tensor& grad, const Tensor& result) {
  with_floating_sum_type(result.dtype(), [&]<class T>(T) {
    const ReadAs<T> input(grad);
    write_as<T>(result, [&](T* shares) {
      average_pool_backward(shape, planes(grad), input.data(), shares);
    });
  });
}

// A signal or an image is a volume with sides of 1 in front.
void adaptive_maxima(const AdaptiveMaxPoolIndices& op, Operands in, Operands out) {
  const auto side = [&](const Tensor& tensor, int64_t dim) {
    return -dim <= std::ssize(op.output_size) ? tensor.size(dim) : 1;
  };
  const auto spans = [&](int64_t dim) {
    return adaptive_spans(side(in[0], dim), side(out[0], dim));
  };
  const int64_t depth = side(in[0], -3), rows = side(in[0], -2), cols = side(in[0], -1);
  const AdaptiveVolumes shape{
      in[0].numel() / (depth * rows * cols), depth, rows, cols, spans(-3), spans(-2), spans(-1)};
  with_sum_type(in[0].dtype(), [&]<class T>(T) {
    adaptive_max_pool(shape, ReadAs<T>(in[0]).data(), detail::data<int64_t>(out[0]));
  });
}

}  // namespace

void install_pooling() { set_kernel<AdaptiveMaxPoolIndices>(adaptive_maxima); }

void install_images() {
  set_kernel<Conv2d>(conv2d);
  set_kernel<Conv2dBackwardInput>(conv2d_backward_input);
  set_kernel<Conv2dBackwardWeight>(conv2d_backward_weight);
  set_kernel<MaxPool2d>(maxima<MaxPool2d>);
  set_kernel<MaxPool2dIndices>(maxima<MaxPool2dIndices>);
  set_kernel<AvgPool2d>([](const AvgPool2d& op, Operands in, Operands out) {
    average(sliding(op, in[0].sizes(), out[0].sizes()), in[0], out[0]);
  });
  set_kernel<AvgPool2dBackward>([](const AvgPool2dBackward& op, Operands in, Operands out) {
    share_out(sliding(op.forward(), op.input_size, in[0].sizes()), in[0], out[0]);
  });
  set_kernel<AdaptiveAvgPool2d>([](const AdaptiveAvgPool2d&, Operands in, Operands out) {
    average(adaptive(in[0].sizes(), out[0].sizes()), in[0], out[0]);
  });
  set_kernel<AdaptiveAvgPool2dBackward>(
      [](const AdaptiveAvgPool2dBackward& op, Operands in, Operands out) {
        share_out(adaptive(op.input_size, in[0].sizes()), in[0], out[0]);
      });
}

}  // namespace limpid::kernels
