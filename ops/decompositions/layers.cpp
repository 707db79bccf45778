// Decompositions of matrix products, normalisations, attention and losses.
#include "core/dimension_order.h"
#include "core/layouts.h"
#include "ops/decompositions/rules.h"
#include "ops/matmul.h"
#include "ops/nn/attention.h"
#include "ops/nn/losses.h"
#include "ops/nn/norms.h"

#include <limits>

namespace limpid::decompositions {
namespace {

using namespace ops;

Tensor times(X x, X factor) { return factor.defined() ? x * factor : x; }
Tensor plus(X x, X term) { return term.defined() ? x + term : x; }

// ---- Products ----------------------------------------------------------------------------------

Tensor rows_of(X x) { return reshaped(x, {product(x.sizes().slice(0, x.dim() - 1)), x.size(-1)}); }

Tensor product_with_weight(const Linear&, Operands in, Out out) {
  X input = in[0], bias = in[2];
  const Tensor weight = t_copy(in[1]);
  if (!bias.defined()) return matmul(input, weight);
  const Tensor addend =
      bias.dim() > 1 && input.dim() != 2 ? rows_of(expanded(bias, out.sizes)) : bias;
  return addmm(addend, rows_of(input), weight);
}

Tensor product_and_sum(const Addmm& op, Operands in, Out out) {
  const auto counts = [&](const Scalar& factor) { return rounded(factor, out.dtype).toBool(); };
  const Tensor all =
      counts(op.alpha) ? scaled(matmul(in[1], in[2]), op.alpha) : zeros(out.sizes, out.dtype);
  return counts(op.beta) ? all + scaled(in[0], op.beta) : all;
}

Tensor batched_product(const Matmul&, Operands in, Out out) {
  X a = in[0], b = in[1];
  const int64_t depth = a.size(-1), columns = b.dim() > 1 ? b.size(-1) : 1;
  if (depth == 0) return zeros(out.sizes, out.dtype);
  // A batch that shares one right operand is one tall product.
  if (b.numel() == depth * columns) {
    const Tensor tall = reshaped(a, {1, a.numel() / depth, depth});
    return matmul(tall, reshaped(b, {1, depth, columns}));
  }
  const Dims batch = broadcast_sizes(batch_sizes(a), batch_sizes(b));
  const auto matrices = [&](X x, int64_t height, int64_t width) {
    Dims sizes = batch;
    sizes.append(Dims{height, width});
    return reshaped(expanded(x, sizes), {product(batch), height, width});
  };
  const Tensor left = matrices(a, a.dim() > 1 ? a.size(-2) : 1, depth);
  return matmul(left, matrices(b, depth, columns));
}

// ---- Normalisations ----------------------------------------------------------------------------

// The input with each group at mean 0 and variance 1, and the statistics that took it there.
struct Normalized {
  static Normalized of(X x, const Dims& group, double eps, bool center) {
    Normalized made{group, center};
    if (center) made.mean = x.mean(group, true);
    const Tensor deviation = center ? x - made.mean : x;
    made.variance = (deviation * deviation).mean(group, true);
    made.rstd = (made.variance + eps).rsqrt();
    made.values = deviation * made.rstd;
    return made;
  }

  /// Those of the input, the weight and the bias. A parameter is shared along `shared`.
  Results gradients(X weight, X grad, const Dims& shared) const {
    const Tensor h = times(grad, weight), centered = center ? h - h.mean(group, true) : h;
    return {rstd * (centered - values * (h * values).mean(group, true)),
            summed(grad * values, shared), summed(grad, shared)};
  }

  Dims group;
  bool center;
  Tensor mean, variance, rstd, values;
};

template <class Op>
Normalized by_rows(const Op& op, X x) {
  return Normalized::of(x, dims_from(x.dim() - op.dims, x.dim()), op.eps, op.center);
}

Dims all_but_channels(X x) {
  Dims dims = all_dims(x.dim());
  dims.erase_at(1);
  return dims;
}

Tensor by_channel(Operands in, std::size_t i) {
  return in[i].defined() ? along(in[i], 1, in[0].dim()) : Tensor();
}

Results batch_normalized(const BatchNormTraining& op, Operands in, Out out) {
  if (out.numel() == 0) {
    Results results{in[0], zeros(out.sizes[1], out.dtype), zeros(out.sizes[1], out.dtype)};
    if (in[3].defined()) results.append(in.subspan(3));
    return results;
  }
  const auto x = Normalized::of(in[0], all_but_channels(in[0]), op.eps, true);
  const Tensor weighted = times(x.values, by_channel(in, 1));
  Results results{plus(weighted, by_channel(in, 2)), x.mean, x.rstd};
  if (!in[3].defined()) return results;
  const int64_t count = out.numel() / out.sizes[1];
  const auto blend = [&](X running, X latest, double weight) {
    const Tensor kept = running * (1 - op.momentum);
    return kept.add(flat(latest), weight);
  };
  results.push_back(blend(in[3], x.mean, op.momentum));
  results.push_back(blend(in[4], x.variance, op.momentum * count / (count - 1.0)));
  return results;
}

Results batch_gradients(const BatchNormBackward&, Operands in, Out) {
  Normalized x{all_but_channels(in[0]), true};
  x.rstd = by_channel(in, 4);
  x.values = (in[0] - by_channel(in, 3)) * x.rstd;
  return x.gradients(by_channel(in, 1), in[2], x.group);
}

// ---- Attention ---------------------------------------------------------------------------------

// The queries of all the heads that share a key head are the rows of one matrix.
Tensor by_key_head(X x, X key) {
  Dims sizes = key.sizes();
  sizes[sizes.size() - 2] = x.size(-2) * (x.dim() > 2 ? x.size(-3) / key.size(-3) : 1);
  sizes.back() = x.size(-1);
  return reshaped(x, sizes);
}

Tensor transposed(X x) { return transpose_copy(x, -2, -1); }

template <class Op>
Tensor attention_weights(const Op& op, Operands in) {
  constexpr double kNothing = -std::numeric_limits<double>::infinity();
  X query = in[0], key = in[1], mask = in[3];
  Dims sizes = query.sizes();
  sizes.back() = key.size(-2);
  const Tensor rows = by_key_head(query, key);
  Tensor scores = reshaped(matmul(rows, transposed(key)) * op.scale, sizes);
  if (op.is_causal) {
    scores = scores.masked_fill(ones({query.size(-2), key.size(-2)}, kBool).triu(1), kNothing);
  } else if (mask.defined() && mask.dtype() == kBool) {
    const Tensor keep = number(0, query.dtype());
    scores = scores + where(mask, keep, number(kNothing, query.dtype()));
  } else {
    scores = plus(scores, mask);
  }
  const Tensor is_blind = scores.amax(-1, true) == kNothing;
  return by_key_head(scores.softmax(-1).masked_fill(is_blind, 0), key);
}

bool has_scores(Operands in) {
  return in[0].size(-2) > 0 && in[1].size(-2) > 0 && product(batch_sizes(in[0])) > 0;
}

Results attention_gradients(const AttentionBackward& op, Operands in, Out) {
  X key = in[1], value = in[2];
  if (!has_scores(in)) return {zeros_like(in[0]), zeros_like(key), zeros_like(value)};
  const Tensor weights = attention_weights(op, in), query = by_key_head(in[0], key);
  const Tensor grad = by_key_head(in[4], key), of_weights = matmul(grad, transposed(value));
  const Tensor of_scores = weights * (of_weights - (weights * of_weights).sum(-1, true)) * op.scale;
  return {matmul(of_scores, key), matmul(transposed(of_scores), query),
          matmul(transposed(weights), grad)};
}

// ---- Losses ------------------------------------------------------------------------------------

// The target, with a dimension of size 1 for the classes. One that is ignored is class 0.
struct Target {
  Target(Operands in, Dims scores, DType dtype, int64_t ignore_index)
      : dim(class_dim(std::ssize(scores))) {
    scores[dim] = 1;
    const Tensor given = reshaped(in[1], scores);
    is_ignored = given == ignore_index;
    classes = given.masked_fill(is_ignored, 0);
    weights = in[2].defined() ? reshaped(index_select(in[2], 0, flat(classes)), scores)
                              : ones(scores, dtype);
  }

  Tensor weighed(X terms) const { return (-terms * weights).masked_fill(is_ignored, 0); }

  int64_t dim;
  Tensor is_ignored, classes, weights;
};

Results likelihood_loss(const NllLoss& op, Operands in, Out out) {
  const Target target(in, in[0].sizes(), out.dtype, op.ignore_index);
  const Tensor losses = target.weighed(in[0].gather(target.dim, target.classes));
  const Tensor total_weight = target.weights.masked_fill(target.is_ignored, 0).sum();
  if (!reduces(op.reduction)) return {losses, total_weight};
  return {averages(op.reduction) ? losses.sum() / total_weight : losses.sum(), total_weight};
}

Tensor likelihood_gradient(const NllLossBackward& op, Operands in, Out out) {
  const Target target(in, out.sizes, out.dtype, op.ignore_index);
  Tensor grad = reduces(op.reduction) ? in[0] : reshaped(in[0], target.classes.sizes());
  if (averages(op.reduction)) grad = grad / in[3];
  const Tensor terms = target.weighed(grad).to(out.dtype);
  return zeros(out.sizes, out.dtype).scatter(target.dim, target.classes, terms);
}

}  // namespace

void install_layers() {
  define<Linear>(product_with_weight);
  define_wide<Addmm>(product_and_sum);
  define_wide<Matmul>(batched_product);
  define_wide<LayerNorm>([](const LayerNorm& op, Operands in, Out) {
    return plus(times(by_rows(op, in[0]).values, in[1]), in[2]);
  });
  define_wide<LayerNormBackward>([](const LayerNormBackward& op, Operands in, Out out) {
    return by_rows(op, in[0]).gradients(in[1], in[2], all_dims(out.rank() - op.dims));
  });
  define_wide<BatchNormTraining>(batch_normalized);
  define_wide<BatchNormBackward>(batch_gradients);
  define_wide<Attention>([](const Attention& op, Operands in, Out out) {
    return has_scores(in) ? matmul(attention_weights(op, in), in[2]) : zeros(out.sizes, out.dtype);
  });
  define_wide<AttentionBackward>(attention_gradients);
  define_wide<NllLoss>(likelihood_loss);
  define_wide<NllLossBackward>(likelihood_gradient);
}

}  // namespace limpid::decompositions
