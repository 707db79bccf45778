// The rules of matrix products, normalisations, attention and losses.
#include "interop/onnx/translate.h"
#include "ops/matmul.h"
#include "ops/nn/losses.h"
#include "ops/nn/norms.h"

namespace limpid::to_onnx {
namespace {

using S = const Site&;
using V = const Value&;

// ---- Products ----------------------------------------------------------------------------------

Value product_of(S s) {
  const Value a = s[0], b = s[1];
  return matmul(a.rank() == 1 ? along(a, 1, 2) : a, b.rank() == 1 ? along(b, 0, 2) : b);
}

// A term whose factor is zero is left out, NaNs and all.
Value addmm(S s) {
  const auto& [beta, alpha] = s.op<ops::Addmm>();
  const Value product = alpha.to<bool>() ? scaled(matmul(s[1], s[2]), alpha)
                                         : filled(s.builder, s.out.sizes, 0, computed(s.out.dtype));
  return beta.to<bool>() ? product + scaled(s[0], beta) : product;
}

// ---- Normalisations ----------------------------------------------------------------------------

Value times(V x, V weight) { return weight ? x * weight : x; }
Value plus(V x, V bias) { return bias ? x + bias : x; }

// The input with each group at mean 0 and variance 1, and the statistics that took it there.
struct Normalized {
  Normalized(S s, Dims axes, bool center) : group(std::move(axes)), center(center) {
    const Value x = widened(s.in[0]);
    average = mean(x, group);
    const Value deviation = center ? x - average : x;
    variance = mean(deviation * deviation, group);
    rstd = unary("Reciprocal", unary("Sqrt", variance + s.attribute("eps").to<double>()));
    values = deviation * rstd;
  }

  // Those of the input, the weight and the bias. A parameter is shared along `shared`.
  Values gradients(V weight, V grad, const Dims& shared) const {
    const Value h = times(grad, weight), centered = center ? h - mean(h, group) : h;
    return {rstd * (centered - values * mean(h * values, group)), sum(grad * values, shared),
            sum(grad, shared)};
  }

  Dims group;
  bool center;
  Value average, variance, rstd, values;
};

Value layer_norm(S s) {
  const auto& op = s.op<ops::LayerNorm>();
  const Value x = widened(s.in[0]), weight = widened(s.in[1]), bias = widened(s.in[2]);
  const int64_t first = x.rank() - op.dims;
  // LayerNormalization keeps its statistics, and its epsilon, in float32.
  const Dims group = axes_from(first, x.rank());
  if (!op.center || for_summing(x, group).dtype != kFloat32) {
    return plus(times(Normalized(s, group, op.center).values, weight), bias);
  }
  const Value scale = weight ? weight : filled(s.builder, x.sizes.slice(first), 1, x.dtype);
  return emit("LayerNormalization", {x, scale, bias}, x.sizes,
              {{"axis", first}, {"epsilon", static_cast<float>(op.eps)}});
}

Values layer_norm_backward(S s) {
  const auto& op = s.op<ops::LayerNormBackward>();
  const int64_t rank = s.out.rank(), first = rank - op.dims;
  return Normalized(s, axes_from(first, rank), op.center)
      .gradients(widened(s.in[1]), widened(s.in[2]), axes_from(0, first));
}

Dims all_but_channels(S s) {
  Dims axes{0};
  axes.append(axes_from(2, s.out.rank()));
  return axes;
}

Value per_channel(S s, std::size_t i) {
  return s.in[i] ? along(widened(s.in[i]), 1, s.out.rank()) : Value();
}

Values batch_norm(S s) {
  const Dims group = all_but_channels(s);
  const Normalized x(s, group, true);
  Values results{plus(times(x.values, per_channel(s, 1)), per_channel(s, 2)), x.average, x.rstd};
  if (s.out.numel() == 0) {
    results[1] = results[2] = filled(s.builder, x.average.sizes, 0, x.average.dtype);
    if (s.in[3]) results.insert(results.end(), {s.in[3], s.in[4]});
  } else if (s.in[3]) {
    const double momentum = s.op<ops::BatchNormTraining>().momentum;
    const auto count = static_cast<double>(count_over(s.in[0], group));
    results.push_back(x.average * momentum + per_channel(s, 3) * (1 - momentum));
    results.push_back(x.variance * (momentum * count / (count - 1)) +
                      per_channel(s, 4) * (1 - momentum));
  }
  return results;
}

Values batch_norm_backward(S s) {
  Normalized x(s, all_but_channels(s), true);
  x.rstd = per_channel(s, 4);
  x.values = (widened(s.in[0]) - per_channel(s, 3)) * x.rstd;
  return x.gradients(per_channel(s, 1), widened(s.in[2]), x.group);
}

// ---- Attention ---------------------------------------------------------------------------------

class Attention {
 public:
  explicit Attention(S s)
      : s_(s),
        query_(s[0]),
        key_(for_each_head(s[1])),
        value_(for_each_head(s[2])),
        scale_(s.attribute("scale").to<double>()) {}

  Value result() const { return matmul(weights(), value_); }

  Values gradients() const {
    const Value p = weights(), grad = s_[4], of_weights = matmul(grad, transposed(value_));
    const Value of_scores = p * (of_weights - sum(p * of_weights, p.rank() - 1)) * scale_;
    return {matmul(of_scores, key_), sum_heads(matmul(transposed(of_scores), query_)),
            sum_heads(matmul(transposed(p), grad))};
  }

 private:
  // How many heads of the query share one of the key.
  int64_t group() const { return s_.in[0].rank() > 2 ? s_.in[0].size(-3) / s_.in[1].size(-3) : 1; }

  Value for_each_head(V shared) const {
    if (group() == 1) return shared;
    return take(shared, shared.rank() - 3, range(s_.builder, s_.in[0].size(-3)) / group());
  }

  Value sum_heads(V each) const {
    if (group() == 1) return each;
    const int64_t groups = product(ops::batch_sizes(s_.node.operand(1)->meta()));
    return sum(reshape(each, {groups, group(), each.size(-2), each.size(-1)}), 1);
  }

  Value weights() const {
    Value scores = matmul(query_ * scale_, transposed(key_));
    if (scores.numel() == 0) return scores;
    const int64_t last = scores.rank() - 1;
    if (s_.attribute("is_causal").to<bool>()) {
      const Value later =
          range(s_.builder, scores.size(-1)) > along(range(s_.builder, scores.size(-2)), 0, 2);
      scores = where(later, -kInfinity, scores);
    }
    if (const Value& mask = s_.in[3]) {
      scores =
          mask.dtype == kBool ? where(mask, scores, -kInfinity) : scores + cast(mask, scores.dtype);
    }
    // A query that sees no key gives zeros.
    return where(any(~equal(scores, -kInfinity), last),
                 emit("Softmax", {scores}, scores.sizes, {{"axis", last}}), 0);
  }

  S s_;
  Value query_, key_, value_;
  double scale_;
};

// ---- Losses ------------------------------------------------------------------------------------

// The target, with an axis of size 1 for the classes.
struct Target {
  Target(S s, const Dims& scores)
      : axis(ops::class_dim(std::ssize(scores))),
        reduction(s.attribute("reduction").to<int64_t>()) {
    Dims sizes = scores;
    sizes[axis] = 1;
    const Value given = reshape(cast(s.in[1], kInt64), sizes);
    counts = ~equal(given, s.attribute("ignore_index").to<int64_t>());
    classes = where(counts, given, 0);
    weights =
        s.in[2] ? where(counts, take(s[2], 0, classes), 0) : cast(counts, computed(s.out.dtype));
  }

  int64_t axis, reduction;
  Value counts, classes, weights;
};

Values nll_loss(S s) {
  const Target target(s, s.in[0].sizes);
  const Dims all = axes_from(0, s.in[0].rank());
  const Value picked =
      emit("GatherElements", {s[0], target.classes}, target.classes.sizes, {{"axis", target.axis}});
  const Value losses = where(target.counts, unary("Neg", picked) * target.weights, 0);
  const Value total = sum(losses, all), total_weight = sum(target.weights, all);
  if (!ops::reduces(target.reduction)) return {losses, total_weight};
  return {ops::averages(target.reduction) ? total / total_weight : total, total_weight};
}

Value nll_loss_backward(S s) {
  const Target target(s, s.out.sizes);
  Value grad = ops::reduces(target.reduction) ? s[0] : reshape(s[0], target.classes.sizes);
  if (ops::averages(target.reduction)) grad = grad / widened(s.in[3]);
  return put(filled(s.builder, s.out.sizes, 0, grad.dtype), target.axis, target.classes,
             where(target.counts, unary("Neg", grad) * target.weights, 0));
}

constexpr Rule kRules[]{
    {"matmul", product_of},
    {"addmm", addmm},
    {"layer_norm_forward", layer_norm},
    {"layer_norm_backward", layer_norm_backward},
    {"batch_norm_training", batch_norm},
    {"batch_norm_backward", batch_norm_backward},
    {"solve solve_triangular linalg_cholesky_ex linalg_det linalg_slogdet lu_factors qr_factors "
     "eigh_lower svd_factors linalg_matrix_exp",
     "ONNX cannot factorise a matrix; compute this outside and pass it as an input"},
    {"attention", [](S s) { return Attention(s).result(); }},
    {"attention_backward", [](S s) { return Attention(s).gradients(); }},
    {"nll_loss_forward", nll_loss},
    {"nll_loss_backward", nll_loss_backward},
};

}  // namespace

Rules layer_rules() { return kRules; }

}  // namespace limpid::to_onnx
