#include <limpid/ops/conv_pool.h>

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "ops/nn/spatial.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

void require_pair(const char* name, const Dims& pair, int64_t least) {
  per_dimension(name, pair, 2, least);
}

void require_images(const Dims& sizes) {
  require(sizes.size() == 3 || sizes.size() == 4,
          "expected sizes [channels, height, width] or [batch, channels, height, width], got {}",
          sizes);
}

int64_t channels(const Dims& sizes) { return sizes[sizes.size() - 3]; }

void require_pixels(const Dims& sizes) {
  require(sizes[sizes.size() - 2] > 0 && sizes.back() > 0,
          "expected a height and a width of at least 1, got sizes {}", sizes);
}

// The sizes of the images, with the window's positions in place of pixels.
Dims slide(Dims sizes, const Dims& kernel, const Dims& stride, const Dims& padding,
           const Dims& dilation, bool ceil_mode) {
  require_pair("kernel_size", kernel, 1);
  require_pair("stride", stride, 1);
  require_pair("padding", padding, 0);
  require_pair("dilation", dilation, 1);
  const Dims given = sizes;
  for (const bool across : {false, true}) {
    const auto of = [&](const Dims& pair) { return across ? pair.back() : pair.front(); };
    int64_t& size = sizes[sizes.size() - (across ? 1 : 2)];
    const int64_t extent = of(dilation) * (of(kernel) - 1) + 1;
    const int64_t room =
        checked_sum(size, 2 * of(padding) + (ceil_mode ? of(stride) - 1 : 0)) - extent;
    require(room >= 0, "a window of {} with dilation {} does not fit in sizes {} with padding {}",
            kernel, dilation, given, padding);
    // A window that rounding up has added must still start before the padding at the end.
    const int64_t last = room / of(stride);
    size = ceil_mode && last * of(stride) >= size + of(padding) ? last : last + 1;
  }
  return sizes;
}

Dims convolved(const Conv2d& op, const Dims& input, const Dims& weight) {
  require_images(input);
  require(weight.size() == 4,
          "expected a weight of sizes [out, in / groups, height, width], got {}", weight);
  require(op.groups > 0, "expected at least 1 group, got {}", op.groups);
  require(weight[0] > 0 && weight[0] % op.groups == 0,
          "expected output channels that divide among {} groups, got a weight of sizes {}",
          op.groups, weight);
  require(channels(input) == checked_product(weight[1], op.groups),
          "expected {} channels for a weight of sizes {} in {} groups, got an input of sizes {}",
          weight[1] * op.groups, weight, op.groups, input);
  if (channels(input) > 0 && input[0] > 0) require_pixels(input);
  Dims sizes = slide(input, weight.slice(2), op.stride, op.padding, op.dilation, false);
  sizes[sizes.size() - 3] = channels(input) > 0 ? weight[0] : 0;  // As PyTorch has it.
  return sizes;
}

Dims pooled(const Dims& input, const Dims& kernel, const Dims& stride, const Dims& padding,
            const Dims& dilation, bool ceil_mode) {
  require_images(input);
  require_pixels(input);
  require(channels(input) > 0, "expected at least 1 channel, got sizes {}", input);
  Dims sizes = slide(input, kernel, stride.empty() ? kernel : stride, padding, dilation, ceil_mode);
  require(padding.front() <= kernel.front() / 2 && padding.back() <= kernel.back() / 2,
          "expected padding of at most half the window {}, got {}", kernel, padding);
  return sizes;
}

Dims averaged(const AvgPool2d& op, const Dims& input) {
  require(op.divisor_override != 0, "expected a divisor other than 0");
  return pooled(input, op.kernel_size, op.stride, op.padding, 1, op.ceil_mode);
}

Dims adapted(Dims sizes, const Dims& output_size) {
  require_images(sizes);
  require_pixels(sizes);
  require_pair("output_size", output_size, 0);
  sizes[sizes.size() - 2] = output_size.front();
  sizes.back() = output_size.back();
  return sizes;
}

// The gradient of an operand with `sizes`, given that of a result with `result_sizes`.
Spec gradient(const Dims& sizes, Operands in, const Dims& result_sizes) {
  require_floating(in[0]);
  require(in[0].sizes() == result_sizes, "expected a gradient of sizes {}, got {}", result_sizes,
          in[0].sizes());
  require(in.back().dtype() == in[0].dtype(), "expected a gradient of {}, got {}",
          in.back().dtype(), in[0].dtype());
  return {sizes, in[0].dtype()};
}

}  // namespace

Spec Conv2d::shape(Operands in) const {
  const Tensor &input = in[0], &weight = in[1], &bias = in[2];
  require(input.dtype() != kBool, "expected numbers, got bool; convert with to");
  const Dims sizes = convolved(*this, input.sizes(), weight.sizes());
  require(weight.dtype() == input.dtype(), "expected a weight of {}, like the input, got {}",
          input.dtype(), weight.dtype());
  if (bias.defined()) {
    require(bias.dtype() == input.dtype() && bias.dim() == 1 && bias.numel() == weight.size(0),
            "expected a bias of {}[{}], got {}", input.dtype(), weight.size(0), bias.spec());
  }
  return {sizes, input.dtype()};
}

Spec Conv2dBackwardInput::shape(Operands in) const {
  return gradient(input_size, in, convolved(forward(), input_size, in[1].sizes()));
}

Spec Conv2dBackwardWeight::shape(Operands in) const {
  return gradient(weight_size, in, convolved(forward(), in[1].sizes(), weight_size));
}

Spec MaxPool2d::shape(Operands in) const {
  require(in[0].dtype() != kBool, "expected numbers, got bool; convert with to");
  return {pooled(in[0].sizes(), kernel_size, stride, padding, dilation, ceil_mode), in[0].dtype()};
}

Spec MaxPool2dIndices::shape(Operands in) const {
  return {MaxPool2d{kernel_size, stride, padding, dilation, ceil_mode}.shape(in).sizes, kInt64};
}

Spec AvgPool2d::shape(Operands in) const {
  if (in[0].dtype() != kInt64) require_floating(in[0]);
  return {averaged(*this, in[0].sizes()), in[0].dtype()};
}

Spec AvgPool2dBackward::shape(Operands in) const {
  return gradient(input_size, in, averaged(forward(), input_size));
}

Spec AdaptiveAvgPool2d::shape(Operands in) const {
  require_floating(in[0]);
  return {adapted(in[0].sizes(), output_size), in[0].dtype()};
}

Spec AdaptiveAvgPool2dBackward::shape(Operands in) const {
  require_images(in[0].sizes());
  return gradient(input_size, in, adapted(input_size, {in[0].size(-2), in[0].size(-1)}));
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias, const Dims& stride,
              const Dims& padding, const Dims& dilation, int64_t groups) {
  return call(Conv2d{stride, padding, dilation, groups}, input, weight, bias);
}

Tensor max_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, const Dims& dilation, bool ceil_mode) {
  return call(MaxPool2d{kernel_size, stride, padding, dilation, ceil_mode}, self);
}

Tensor avg_pool2d(const Tensor& self, const Dims& kernel_size, const Dims& stride,
                  const Dims& padding, bool ceil_mode, bool count_include_pad,
                  std::optional<int64_t> divisor_override) {
  return call(
      AvgPool2d{kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override},
      self);
}

Tensor adaptive_avg_pool2d(const Tensor& self, const Dims& output_size) {
  return call(AdaptiveAvgPool2d{output_size}, self);
}

void declare_images() {
  declare<Conv2d, Conv2dBackwardInput, Conv2dBackwardWeight, MaxPool2d, MaxPool2dIndices, AvgPool2d,
          AvgPool2dBackward, AdaptiveAvgPool2d, AdaptiveAvgPool2dBackward>();
}

}  // namespace limpid
