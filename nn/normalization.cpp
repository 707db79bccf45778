#include <limpid/nn/normalization.h>

#include <limpid/autograd/checkpoint.h>
#include "nn/parts.h"

namespace limpid::nn {

using detail::expect;

namespace functional {

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& o) {
  expect("batch_norm", !o.training() || x.dim() < 2 || x.numel() != x.size(1),
         "expected more than 1 value for each channel in training, got sizes {}; call eval()",
         x.sizes());
  return limpid::batch_norm(x, o.weight(), o.bias(), running_mean, running_var, o.training(),
                            o.momentum(), o.eps());
}

Tensor instance_norm(const Tensor& x, const InstanceNormFuncOptions& o) {
  return limpid::instance_norm(x, o.weight(), o.bias(), o.running_mean(), o.running_var(),
                               o.use_input_stats(), o.momentum(), o.eps());
}

Tensor layer_norm(const Tensor& x, const LayerNormFuncOptions& o) {
  return limpid::layer_norm(x, o.normalized_shape(), o.weight(), o.bias(), o.eps());
}

Tensor group_norm(const Tensor& x, const GroupNormFuncOptions& o) {
  return limpid::group_norm(x, o.num_groups(), o.weight(), o.bias(), o.eps());
}

Tensor local_response_norm(const Tensor& x, const LocalResponseNormOptions& o) {
  expect("local_response_norm", x.dim() >= 3 && o.size() > 0,
         "expected at least 3 dimensions and a positive size, got sizes {} and {}", x.sizes(),
         o.size());
  const Tensor squares =
      constant_pad_nd(x.square().flatten(2), {0, 0, o.size() / 2, (o.size() - 1) / 2});
  const Tensor means = limpid::avg_pool2d(squares.unsqueeze(1), {o.size(), 1}, 1);
  return x / (means.reshape_as(x) * o.alpha() + o.k()).pow(o.beta());
}

Tensor normalize(const Tensor& x, const NormalizeFuncOptions& o) {
  const Tensor lengths = x.norm(o.p(), o.dim(), true).clamp_min(o.eps());
  return o.out() ? div_out(*o.out(), x, lengths) : x / lengths;
}

}  // namespace functional

namespace detail {

void NormState::register_state(Module& owner, const Dims& sizes, bool affine, bool tracks) {
  weight = add_parameter(owner, "weight", sizes, affine);
  bias = add_parameter(owner, "bias", sizes, affine);
  if (tracks) {
    running_mean = owner.register_buffer("running_mean", empty(sizes));
    running_var = owner.register_buffer("running_var", empty(sizes));
    num_batches_tracked = owner.register_buffer("num_batches_tracked", empty({}, kInt64));
  }
  reset_parameters();
}

void NormState::reset_running_stats() {
  if (!running_mean.defined()) return;
  init::zeros_(running_mean);
  init::ones_(running_var);
  init::zeros_(num_batches_tracked);
}

void NormState::reset_parameters() {
  reset_running_stats();
  if (!weight.defined()) return;
  init::ones_(weight);
  init::zeros_(bias);
}

Tensor NormState::normalize(const Tensor& x, int64_t dims, bool training,
                            const BatchNormOptions& o) {
  expect("BatchNorm", x.dim() == dims + 2 || (dims == 1 && x.dim() == 2),
         "expected {}{} dimensions, got sizes {}", dims == 1 ? "2 or " : "", dims + 2, x.sizes());
  const bool counts = training && o.track_running_stats() && num_batches_tracked.defined();
  functional::BatchNormFuncOptions call;
  call.weight(weight).bias(bias).eps(o.eps()).training(training || !o.track_running_stats());
  call.momentum(counts && !o.momentum() ? 1 / (num_batches_tracked.item<double>() + 1)
                                        : o.momentum().value_or(0));
  Tensor result = functional::batch_norm(x, running_mean, running_var, call);
  if (counts && !autograd::is_recomputing()) num_batches_tracked.add_(1);
  return result;
}

Tensor NormState::normalize(const Tensor& x, int64_t dims, bool training,
                            const InstanceNormOptions& o) {
  expect("InstanceNorm", x.dim() == dims + 1 || x.dim() == dims + 2,
         "expected {} or {} dimensions, got sizes {}", dims + 1, dims + 2, x.sizes());
  if (x.dim() == dims + 1) return normalize(x.unsqueeze(0), dims, training, o).squeeze(0);
  return instance_norm(x, weight, bias, running_mean, running_var,
                       training || !o.track_running_stats(), o.momentum(), o.eps());
}

}  // namespace detail

LayerNormImpl::LayerNormImpl(LayerNormOptions given) : options(std::move(given)) {
  LayerNormImpl::reset();
}

Tensor LayerNormImpl::forward(const Tensor& x) {
  return layer_norm(x, options.normalized_shape(), weight, bias, options.eps());
}

void LayerNormImpl::reset() {
  register_state(*this, options.normalized_shape(), options.elementwise_affine(), false);
}

void LayerNormImpl::pretty_print(std::ostream& stream) const {
  detail::print_layer(stream, "LayerNorm",
                      {{"", options.normalized_shape()},
                       {"eps", options.eps()},
                       {"elementwise_affine", options.elementwise_affine()}});
}

GroupNormImpl::GroupNormImpl(const GroupNormOptions& given) : options(given) {
  GroupNormImpl::reset();
}
GroupNormImpl::GroupNormImpl(int64_t num_groups, int64_t num_channels)
    : GroupNormImpl(GroupNormOptions(num_groups, num_channels)) {}

Tensor GroupNormImpl::forward(const Tensor& x) {
  return group_norm(x, options.num_groups(), weight, bias, options.eps());
}

void GroupNormImpl::reset() {
  register_state(*this, options.num_channels(), options.affine(), false);
}

void GroupNormImpl::pretty_print(std::ostream& stream) const {
  detail::print_layer(stream, "GroupNorm",
                      {{"", options.num_groups()},
                       {"", options.num_channels()},
                       {"eps", options.eps()},
                       {"affine", options.affine()}});
}

}  // namespace limpid::nn
