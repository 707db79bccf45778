// Derivatives of the normalisations and of their backward operators.
#include "ops/nn/norms.h"
#include <limpid/autograd/derivative.h>
#include <limpid/dispatch/call.h>
#include <limpid/ops/functions.h>

namespace limpid::autograd {

using namespace ops;

namespace {

// Each family has the input, the weight and the bias as its first operands.
void take_wanted(const SavedCall& b, const Results& all, Gradients& gradients) {
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (b.wants(i)) gradients[i] = all[i];
  }
}

// Over a group, with normal = (input - mean) * rstd and h = grad * weight, the backward gives
//
//   rstd * project(h),  sum(grad * normal),  sum(grad)
//
// where project(v) = v - mean(v) - normal * mean(v * normal) is symmetric. This differentiates all
// three. `parameter` views a tensor of the weight's sizes so that it broadcasts against the input.
// The statistics are computed afresh, so that the result has a derivative too.
template <class Parameter>
void differentiate_backward(const SavedCall& b, Gradients& gradients, const Dims& group, double eps,
                            bool center, const Parameter& parameter) {
  const DType dtype = promote_types(b.dtype(0), kFloat32);
  const auto mean = [&](const Tensor& v) { return v.mean(group, true); };
  const auto centered = [&](const Tensor& v) { return center ? v - mean(v) : v; };
  const auto weighted = [&](const Tensor& v) {
    return b.is_present(1) ? v * parameter(b.in(1)) : v;
  };
  const Tensor deviation = centered(b.in(0).to(dtype));
  const Tensor rstd = (mean(deviation.square()) + eps).rsqrt(), normal = deviation * rstd;
  const auto through_normal = [&](const Tensor& v) {
    return rstd * (centered(v) - normal * mean(v * normal));
  };

  const auto grad = [&] { return b.in(2).to(dtype); };
  const Tensor of_input = b.grad(0).to(dtype);
  const Tensor of_weight = parameter(b.grad(1)), of_h = through_normal(of_input);
  if (b.wants(0)) {
    const Tensor h = weighted(grad());
    const Tensor of_normal =
        of_weight * grad() - rstd * (of_input * mean(h * normal) + h * mean(of_input * normal));
    gradients[0] = through_normal(of_normal) - rstd * normal * mean(of_h * h);
  }
  if (b.wants(1)) gradients[1] = of_h * grad();
  if (b.wants(2)) gradients[2] = weighted(of_h) + of_weight * normal + parameter(b.grad(2));
}

template <class Op>
Slots saves_of_backward(const Op& /*op*/, Slots wanted) {
  return in(0) | in(1) | in(2).when(wanted.has(in(0)) || wanted.has(in(1)));
}

void layer_norm(const Backward<LayerNorm>& b, Gradients& gradients) {
  const LayerNormBackward backward{b.op.dims, b.op.eps, b.op.center};
  take_wanted(b, call_all(backward, b.in(0), b.in(1), b.grad()), gradients);
}

void layer_norm_backward(const Backward<LayerNormBackward>& b, Gradients& gradients) {
  Dims group;
  for (int64_t d = -b.op.dims; d < 0; ++d) group.push_back(d);
  differentiate_backward(b, gradients, group, b.op.eps, b.op.center,
                         [](const Tensor& numbers) { return numbers; });
}

void batch_norm(const Backward<BatchNormTraining>& b, Gradients& gradients) {
  const BatchNormBackward backward{b.op.eps};
  take_wanted(b, call_all(backward, b.in(0), b.in(1), b.grad(), b.out(1), b.out(2)), gradients);
}

void batch_norm_backward(const Backward<BatchNormBackward>& b, Gradients& gradients) {
  const Tensor input = b.in(0);
  Dims group{0};
  for (int64_t d = 2; d < input.dim(); ++d) group.push_back(d);
  differentiate_backward(b, gradients, group, b.op.eps, true,
                         [&](const Tensor& numbers) { return per_channel(numbers, input); });
  if (b.wants(1)) gradients[1] = gradients[1].sum(group);
}

void group_norm(const Backward<GroupNorm>& b, Gradients& gradients) {
  const Dims& sizes = b.sizes(0);
  const Dims grouped{sizes[0], b.op.groups, sizes[1] / b.op.groups, product(sizes.slice(2))};
  const Tensor weight = b.is_present(1) ? b.in(1).reshape(grouped.slice(1, 2)) : Tensor();
  const Results all = call_all(GroupNormBackward{b.op.eps}, b.in(0).reshape(grouped), weight,
                               b.grad().reshape(grouped));
  take_wanted(b, {all[0].view(sizes), all[1].flatten(), all[2].flatten()}, gradients);
}

void group_norm_backward(const Backward<GroupNormBackward>& b, Gradients& gradients) {
  differentiate_backward(b, gradients, {2, 3}, b.op.eps, true,
                         [](const Tensor& numbers) { return numbers.unsqueeze(-1); });
  if (b.wants(1)) gradients[1] = gradients[1].sum({0, 3});
}

}  // namespace

void install_group_norms() {
  derive<GroupNorm>([](auto&, Slots) { return in(0) | in(1); }, group_norm);
  derive<GroupNormBackward>(saves_of_backward, group_norm_backward);
}

void install_norms() {
  derive<LayerNorm>([](auto&, Slots) { return in(0) | in(1); }, layer_norm);
  derive<LayerNormBackward>(saves_of_backward, layer_norm_backward);
  derive<BatchNormTraining>([](auto&, Slots) { return in(0) | in(1) | out(1) | out(2); },
                            batch_norm)
      .constant(in_from(3) | out(1) | out(2) | out(3) | out(4));
  derive<BatchNormBackward>(saves_of_backward, batch_norm_backward).constant(in_from(3));
}

}  // namespace limpid::autograd
