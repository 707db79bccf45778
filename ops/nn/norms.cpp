#include "ops/nn/norms.h"

#include <limpid/ops/functions.h>
#include "core/check.h"
#include "dispatch/declare.h"
#include "dispatch/recomputation.h"
#include "ops/composite.h"

#include <limits>

namespace limpid {

using namespace ops;

namespace {

DType statistics_dtype(const Tensor& input) {
  require(input.is_floating_point(), "expected a floating-point input, got {}; use to(kFloat32)",
          input.dtype());
  return promote_types(input.dtype(), kFloat32);
}

Dims trailing_sizes(const Tensor& input, int64_t dims) {
  require(dims >= 1 && dims <= input.dim(), "expected to normalise 1 to {} dimensions, got {}",
          input.dim(), dims);
  return input.sizes().slice(input.dim() - dims);
}

int64_t channels(const Tensor& input) {
  require(input.dim() >= 2, "expected an input of sizes [batch, channels, ...], got {}",
          input.sizes());
  return input.size(1);
}

// Checks the five operands of a batch norm, and gives the spec of a statistic.
Spec check_batch_norm(Operands in) {
  const Spec statistic(channels(in[0]), statistics_dtype(in[0]));
  std::size_t operand = 1;
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    check_parameter(name, in[operand++], statistic.sizes, in[0]);
  }
  require(in[3].defined() == in[4].defined(),
          "expected both a running_mean and a running_var or neither, got one");
  return statistic;
}

// With statistics that are given, it is one multiplication and one addition for each element.
Tensor batch_norm_inference(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Tensor& mean, const Tensor& variance, double eps) {
  require(mean.defined(), "expected a running_mean and a running_var outside training, got none");
  const DType dtype = statistics_dtype(input);
  Tensor scale = (variance.to(dtype) + eps).rsqrt();
  if (weight.defined()) scale = scale * weight;
  // Backward then saves the negated mean, which a later step of training does not overwrite.
  const Tensor offset = mean.to(dtype).neg();
  const Tensor shift = bias.defined() ? addcmul(bias, offset, scale) : offset * scale;
  return addcmul(per_channel(shift, input), input, per_channel(scale, input))
      .to(input.dtype())
      .contiguous();
}

}  // namespace

void ops::check_parameter(const char* name, const Tensor& given, const Dims& sizes,
                          const Tensor& input) {
  const DType wide = statistics_dtype(input);
  if (!given.defined()) return;
  require(given.sizes() == sizes, "expected a {} of sizes {} for an input of sizes {}, got {}",
          name, sizes, input.sizes(), given.sizes());
  require(given.dtype() == input.dtype() || given.dtype() == wide,
          "expected a {} of the input's {}, got {}", name, input.dtype(), given.dtype());
}

Specs ops::gradient_specs(Operands in, const Dims& parameter_sizes) {
  const Tensor &input = in[0], &grad = in[2];
  check_parameter("weight", in[1], parameter_sizes, input);
  require(grad.sizes() == input.sizes() && grad.dtype() == input.dtype(),
          "expected a gradient of {}, got {}", input.spec(), grad.spec());
  const Spec parameter(parameter_sizes, statistics_dtype(input));
  return {{input.sizes(), input.dtype()}, parameter, parameter};
}

int64_t ops::normalized_dims(const Tensor& input, const Dims& shape) {
  const int64_t dims = std::ssize(shape);
  require(dims > 0, "expected a normalized_shape of at least one dimension, got []");
  require(dims <= input.dim() && trailing_sizes(input, dims) == shape,
          "expected an input whose sizes end in {}, got {}", shape, input.sizes());
  return dims;
}

Tensor ops::per_channel(const Tensor& numbers, const Tensor& input) {
  Dims sizes = Dims::filled(input.dim() - 1, 1);
  sizes[0] = input.size(1);
  return sizes.size() == 1 ? numbers : numbers.view(sizes);
}

Spec LayerNorm::shape(Operands in) const {
  const Dims sizes = trailing_sizes(in[0], dims);
  check_parameter("weight", in[1], sizes, in[0]);
  check_parameter("bias", in[2], sizes, in[0]);
  return {in[0].sizes(), in[0].dtype()};
}

Specs LayerNormBackward::shape(Operands in) const {
  return gradient_specs(in, trailing_sizes(in[0], dims));
}

Specs BatchNormTraining::shape(Operands in) const {
  const Spec statistic = check_batch_norm(in);
  require(in[0].numel() == 0 || in[0].numel() > channels(in[0]),
          "expected more than 1 value per channel when training, got an input of sizes {}; use a "
          "larger batch, or evaluation mode",
          in[0].sizes());
  return {{in[0].sizes(), in[0].dtype()}, statistic, statistic};
}

Specs BatchNormBackward::shape(Operands in) const {
  check_parameter("mean", in[3], channels(in[0]), in[0]);
  check_parameter("rstd", in[4], channels(in[0]), in[0]);
  return gradient_specs(in, channels(in[0]));
}

Tensor layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  return with_op_name("layer_norm", [&] {
    return call(LayerNorm{normalized_dims(input, normalized_shape), eps, true}, input, weight,
                bias);
  });
}

Tensor rms_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  return with_op_name("rms_norm", [&] {
    const double rounding = input.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon();
    const LayerNorm op{normalized_dims(input, normalized_shape), eps.value_or(rounding), false};
    const bool converts = weight.defined() && weight.dtype() != input.dtype();
    return call(op, input, converts ? weight.to(statistics_dtype(input)) : weight, Tensor());
  });
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Tensor& running_mean, const Tensor& running_var, bool training,
                  double momentum, double eps, bool /*cudnn_enabled*/) {
  return with_op_name("batch_norm", [&] {
    if (input.sizes() == 0) return input.clone();  // PyTorch lets this have no channels.
    const BatchNormTraining op{momentum, eps};
    if (training && detail::is_recomputing)
      return call(op, input, weight, bias, Tensor(), Tensor());
    if (training) return call(op, input, weight, bias, running_mean, running_var);
    check_batch_norm(detail::Borrowed(input, weight, bias, running_mean, running_var));
    return batch_norm_inference(input, weight, bias, running_mean, running_var, eps);
  });
}

void declare_norms() {
  declare<LayerNorm, LayerNormBackward, BatchNormTraining, BatchNormBackward>();
  declare_composite(
      "layer_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, Tensor? bias=None,"
      " float eps=1e-05) -> Tensor",
      layer_norm);
  declare_composite(
      "rms_norm(Tensor input, int[] normalized_shape, Tensor? weight=None, float? eps=None)"
      " -> Tensor",
      rms_norm);
  declare_composite(
      "batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor?! running_mean,"
      " Tensor?! running_var, bool training, float momentum, float eps) -> Tensor",
      +[](const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& mean,
          const Tensor& variance, bool training, double momentum, double eps) {
        return batch_norm(input, weight, bias, mean, variance, training, momentum, eps);
      });
}

}  // namespace limpid
