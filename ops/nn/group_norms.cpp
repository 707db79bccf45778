// Group, instance and weight normalisation, and ATen's `native_` forms of all the normalisations.
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>
#include "dispatch/declare.h"
#include "dispatch/recomputation.h"
#include "ops/composite.h"
#include "ops/nn/norms.h"
#include "ops/precision.h"

namespace limpid {

using namespace ops;

namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;

void require_groups(const Tensor& input, int64_t groups) {
  require(input.dim() >= 2 && groups > 0 && input.size(1) % groups == 0,
          "expected sizes [batch, channels, ...] whose channels divide among {} groups, got {}",
          groups, input.sizes());
}

// Gives [batch, groups, the elements of a group].
Tensor as_groups(const Tensor& input, int64_t groups) {
  require_groups(input, groups);
  return precise_floats(input).reshape(
      {input.size(0), groups, product(input.sizes().slice(1)) / groups});
}

// The mean and rstd of each row.
std::tuple<Tensor, Tensor> statistics(const Tensor& rows, double eps) {
  return {rows.mean(-1), (rows.var(-1, Scalar(0)) + eps).rsqrt()};
}

// On the CPU, PyTorch gives statistics the dtype of the parameters.
DType dtype_of_parameters(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return (weight.defined() ? weight : bias.defined() ? bias : input).dtype();
}

void require_counts(const Tensor& input, int64_t n, int64_t c, int64_t hxw) {
  require(input.dim() >= 2 && input.size(0) == n && input.size(1) == c &&
              product(input.sizes().slice(2)) == hxw,
          "expected {} samples of {} channels and {} pixels, got sizes {}", n, c, hxw,
          input.sizes());
}

// The gradients of a normalisation of `rows`, which are the elements of `input`. `weight`
// broadcasts to the input, and `gathered` sums a tensor of its sizes to those of a parameter.
template <class Sum>
Triple gradients(const Tensor& grad_out, const Tensor& input, const Tensor& rows,
                 const Tensor& mean, const Tensor& rstd, const Tensor& weight,
                 const Dims& output_mask, const Sum& gathered) {
  require(output_mask.size() == 3, "expected an output_mask of 3 flags, got {}", output_mask);
  require(grad_out.sizes() == input.sizes(), "expected a gradient of sizes {}, got {}",
          input.sizes(), grad_out.sizes());
  Dims each_row = rows.sizes();
  each_row.back() = 1;
  const Tensor grad = precise_floats(grad_out), scale = rstd.reshape(each_row);
  const Tensor normal = (rows - mean.reshape(each_row)) * scale;
  const DType dtype = dtype_of_parameters(input, weight, {});
  Tensor of_input, of_weight, of_bias;
  if (output_mask[0] != 0) {
    const Tensor h = (weight.defined() ? grad * weight : grad).reshape(rows.sizes());
    of_input = scale * (h - h.mean(-1, true) - normal * (h * normal).mean(-1, true));
    of_input = of_input.reshape(input.sizes()).to(input.dtype());
  }
  if (output_mask[1] != 0) of_weight = gathered(grad * normal.reshape(input.sizes())).to(dtype);
  if (output_mask[2] != 0) of_bias = gathered(grad).to(dtype);
  return {of_input, of_weight, of_bias};
}

Triple batch_norm_inference(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            const Tensor& mean, const Tensor& variance, double momentum,
                            double eps) {
  return native_batch_norm(input, weight, bias, mean, variance, false, momentum, eps);
}

Triple batch_norm_untracked(const Tensor& input, const Tensor& weight, const Tensor& bias,
                            bool training, double momentum, double eps) {
  return native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
}

// Gives the new running statistics after the three results.
std::vector<Tensor> batch_norm_pure(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                    const Tensor& running_mean, const Tensor& running_var,
                                    bool training, double momentum, double eps) {
  const Tensor new_mean = running_mean.clone(), new_var = running_var.clone();
  const auto [result, mean, rstd] =
      native_batch_norm(input, weight, bias, new_mean, new_var, training, momentum, eps);
  return {result, mean, rstd, new_mean, new_var};
}

}  // namespace

Spec GroupNorm::shape(Operands in) const {
  require_groups(in[0], groups);
  check_parameter("weight", in[1], in[0].size(1), in[0]);
  check_parameter("bias", in[2], in[0].size(1), in[0]);
  return {in[0].sizes(), in[0].dtype()};
}

Tensor GroupNorm::decompose(Operands in) const {
  Tensor x = call(LayerNorm{1, eps, true}, as_groups(in[0], groups), Tensor(), Tensor())
                 .view(in[0].sizes());
  if (in[1].defined()) x = x * per_channel(in[1], x);
  if (in[2].defined()) x = x + per_channel(in[2], x);
  return x.to(in[0].dtype());
}

Specs GroupNormBackward::shape(Operands in) const {
  require(in[0].dim() == 4, "expected sizes [batch, groups, channels, pixels], got {}",
          in[0].sizes());
  return gradient_specs(in, in[0].sizes().slice(1, 2));
}

Results GroupNormBackward::decompose(Operands in) const {
  const Tensor x = precise(in[0]), grad = precise(in[2]), none;
  const Tensor weighted = in[1].defined() ? grad * in[1].unsqueeze(-1) : grad;
  const Tensor of_input = call(LayerNormBackward{2, eps, true}, x, none, weighted);
  const Tensor normal = call(LayerNorm{2, eps, true}, x, none, none);
  return {of_input.to(in[0].dtype()), (grad * normal).sum({0, 3}), grad.sum({0, 3})};
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps, bool /*cudnn*/) {
  return with_op_name("group_norm", [&] {
    return call(GroupNorm{num_groups, eps}, input, weight, bias);
  });
}

Tensor instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const Tensor& running_mean, const Tensor& running_var, bool use_input_stats,
                     double momentum, double eps, bool /*cudnn*/) {
  return with_op_name("instance_norm", [&] {
    if (!use_input_stats) {
      return batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps);
    }
    require(input.dim() > 2 && product(input.sizes().slice(2)) != 1,
            "expected sizes [batch, channels, ...] with more than 1 value per channel, got {}",
            input.sizes());
    check_parameter("running_mean", running_mean, input.size(1), input);
    check_parameter("running_var", running_var, input.size(1), input);
    Tensor result = group_norm(input, std::max<int64_t>(input.size(1), 1), weight, bias, eps);
    const NoGradGuard no_grad;
    const auto follow = [&](const Tensor& running, const Tensor& of_samples) {
      running.copy_(precise(running).lerp(of_samples.mean(0), momentum));
    };
    if (input.numel() == 0 || detail::is_recomputing) return result;
    if (running_mean.defined()) follow(running_mean, precise(input).flatten(2).mean(2));
    if (running_var.defined()) follow(running_var, precise(input).flatten(2).var(2, true));
    return result;
  });
}

Triple native_layer_norm(const Tensor& input, const Dims& normalized_shape, const Tensor& weight,
                         const Tensor& bias, double eps) {
  return with_op_name("native_layer_norm", [&] {
    const Tensor result = layer_norm(input, normalized_shape, weight, bias, eps);
    const int64_t first = input.dim() - std::ssize(normalized_shape);
    const auto [mean, rstd] = statistics(precise(input).flatten(first), eps);
    Dims sizes = mean.sizes();
    sizes.resize(input.dim(), 1);
    const DType dtype = dtype_of_parameters(input, weight, bias);
    return Triple{result, mean.to(dtype).view(sizes), rstd.to(dtype).view(sizes)};
  });
}

Triple native_group_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, int64_t n,
                         int64_t c, int64_t hxw, int64_t group, double eps) {
  return with_op_name("native_group_norm", [&] {
    require_counts(input, n, c, hxw);
    const auto [mean, rstd] = statistics(as_groups(input, group), eps);
    const DType dtype = dtype_of_parameters(input, weight, bias);
    return Triple{group_norm(input, group, weight, bias, eps), mean.to(dtype), rstd.to(dtype)};
  });
}

Triple native_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                         const Tensor& running_mean, const Tensor& running_var, bool training,
                         double momentum, double eps) {
  return with_op_name("native_batch_norm", [&] {
    const DType dtype = dtype_of_parameters(input, weight, bias);
    if (!training) {
      return Triple{
          batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps),
          input.new_zeros(0, dtype), input.new_zeros(0, dtype)};
    }
    const bool follows = !detail::is_recomputing;
    const Results all =
        call_all(BatchNormTraining{momentum, eps}, input, weight, bias,
                 follows ? running_mean : Tensor(), follows ? running_var : Tensor());
    return Triple{all[0], all[1].to(dtype), all[2].to(dtype)};
  });
}

Triple native_layer_norm_backward(const Tensor& grad_out, const Tensor& input,
                                  const Dims& normalized_shape, const Tensor& mean,
                                  const Tensor& rstd, const Tensor& weight, const Tensor& /*bias*/,
                                  const Dims& output_mask) {
  return with_op_name("native_layer_norm_backward", [&] {
    const int64_t first = input.dim() - normalized_dims(input, normalized_shape);
    check_parameter("weight", weight, normalized_shape, input);
    return gradients(grad_out, input, precise(input).flatten(first), mean, rstd, weight,
                     output_mask,
                     [&](const Tensor& x) { return x.unsqueeze(0).flatten(0, first).sum(0); });
  });
}

Triple native_group_norm_backward(const Tensor& grad_out, const Tensor& input, const Tensor& mean,
                                  const Tensor& rstd, const Tensor& weight, int64_t n, int64_t c,
                                  int64_t hxw, int64_t group, const Dims& output_mask) {
  return with_op_name("native_group_norm_backward", [&] {
    require_counts(input, n, c, hxw);
    check_parameter("weight", weight, c, input);
    return gradients(grad_out, input, as_groups(input, group), mean, rstd,
                     weight.defined() ? per_channel(weight, input) : weight, output_mask,
                     [&](const Tensor& x) {
                       return x.reshape({n, c, hxw}).sum({0, 2});
                     });
  });
}

Tensor norm_except_dim(const Tensor& v, int64_t pow, int64_t dim) {
  return with_op_name("norm_except_dim", [&] {
    if (dim == -1) return linalg_vector_norm(v, pow);
    const int64_t kept = wrap_dim(dim, v.dim());
    Dims others{v.dim()};  // An added one, since an empty list would mean all.
    for (int64_t d = 0; d < v.dim(); ++d) {
      if (d != kept) others.push_back(d);
    }
    return linalg_vector_norm(v.unsqueeze(-1), pow, others, true).squeeze(-1);
  });
}

Tensor _weight_norm(const Tensor& v, const Tensor& g, int64_t dim) {
  return with_op_name("_weight_norm", [&] {
    return (v * (g / norm_except_dim(precise(v), 2, dim))).to(v.dtype());
  });
}

void declare_group_norms() {
  declare<GroupNorm, GroupNormBackward>();
  const std::string affine = "(Tensor input, Tensor? weight, Tensor? bias, ";
  const std::string running = affine + "Tensor?! running_mean, Tensor?! running_var, ";
  const std::string given = affine + "Tensor running_mean, Tensor running_var, ";
  const std::string triple = "float momentum, float eps) -> (Tensor, Tensor, Tensor)";
  declare_composite(
      "group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None,"
      " float eps=1e-05, bool cudnn_enabled=True) -> Tensor",
      group_norm);
  declare_composite("instance_norm" + running +
                        "bool use_input_stats, float momentum, float eps, bool cudnn_enabled)"
                        " -> Tensor",
                    instance_norm);
  declare_composite(
      "native_layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias,"
      " float eps) -> (Tensor, Tensor, Tensor)",
      native_layer_norm);
  declare_composite("native_group_norm" + affine +
                        "int N, int C, int HxW, int group, float eps) -> (Tensor, Tensor, Tensor)",
                    native_group_norm);
  declare_composite("native_batch_norm" + running + "bool training, " + triple, native_batch_norm);
  declare_composite("_native_batch_norm_legit" + running + "bool training, " + triple,
                    native_batch_norm);
  declare_composite("_native_batch_norm_legit.no_stats" + affine + "bool training, " + triple,
                    batch_norm_untracked);
  declare_composite("_native_batch_norm_legit_no_training" + given + triple, batch_norm_inference);
  declare_composite("_native_batch_norm_legit_functional" + given +
                        "bool training, float momentum, float eps)"
                        " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
                    batch_norm_pure);
  declare_composite(
      "native_layer_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape,"
      " Tensor mean, Tensor rstd, Tensor? weight, Tensor? bias, bool[] output_mask)"
      " -> (Tensor, Tensor, Tensor)",
      native_layer_norm_backward);
  declare_composite(
      "native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd,"
      " Tensor? weight, int N, int C, int HxW, int group, bool[] output_mask)"
      " -> (Tensor, Tensor, Tensor)",
      native_group_norm_backward);
  declare_composite("norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor", norm_except_dim);
  declare_composite("_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", _weight_norm);
}

}  // namespace limpid
