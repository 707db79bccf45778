// The activations and losses of nn::functional, which unpack their options for an operator.
#include <limpid/nn/activations.h>
#include <limpid/nn/losses.h>
#include "nn/parts.h"

namespace limpid::nn {

PReLUImpl::PReLUImpl(const PReLUOptions& given) : options(given) { PReLUImpl::reset(); }

void PReLUImpl::reset() {
  weight = register_parameter("weight", full(options.num_parameters(), options.init()));
}

void PReLUImpl::pretty_print(std::ostream& stream) const {
  detail::print_layer(stream, "PReLU", {{"num_parameters", options.num_parameters()}});
}

namespace functional {
namespace {

// Drops whole channels. An input of another rank than `batched` is one sample.
Tensor drop_channels(const Tensor& x, int64_t batched, const DropoutFuncOptions& o) {
  const Tensor batch = x.dim() == batched ? x : x.unsqueeze(0);
  if (!o.inplace()) return feature_dropout(batch, o.p(), o.training()).view_as(x);
  feature_dropout_(batch, o.p(), o.training());
  return x;
}

int64_t reduction_of(const auto& options) { return options.reduction().index(); }

Tensor reduce(const Tensor& terms, const auto& options) {
  const int64_t reduction = reduction_of(options);
  if (reduction == Reduction::None) return terms;
  return reduction == Reduction::Mean ? terms.mean() : terms.sum();
}

}  // namespace

// Activations

Tensor relu(const Tensor& x, const ReLUOptions& o) { return o.inplace() ? x.relu_() : x.relu(); }
Tensor relu6(const Tensor& x, const ReLUOptions& o) {
  return o.inplace() ? relu6_(x) : limpid::relu6(x);
}
Tensor selu(const Tensor& x, const ReLUOptions& o) {
  return o.inplace() ? selu_(x) : limpid::selu(x);
}
Tensor elu(const Tensor& x, const ELUOptions& o) {
  return o.inplace() ? elu_(x, o.alpha()) : limpid::elu(x, o.alpha());
}
Tensor celu(const Tensor& x, const ELUOptions& o) {
  return o.inplace() ? celu_(x, o.alpha()) : limpid::celu(x, o.alpha());
}
Tensor leaky_relu(const Tensor& x, const LeakyReLUOptions& o) {
  return o.inplace() ? x.leaky_relu_(o.negative_slope()) : x.leaky_relu(o.negative_slope());
}
Tensor rrelu(const Tensor& x, const RReLUOptions& o) {
  return o.inplace() ? rrelu_(x, o.lower(), o.upper(), o.training())
                     : limpid::rrelu(x, o.lower(), o.upper(), o.training());
}
Tensor glu(const Tensor& x, const GLUOptions& o) { return limpid::glu(x, o.dim()); }
Tensor gelu(const Tensor& x, const GELUOptions& o) { return x.gelu(o.approximate()); }
Tensor hardshrink(const Tensor& x, const HardshrinkOptions& o) { return x.hardshrink(o.lambda()); }
Tensor softshrink(const Tensor& x, const HardshrinkOptions& o) {
  return limpid::softshrink(x, o.lambda());
}
Tensor hardtanh(const Tensor& x, const HardtanhOptions& o) {
  return o.inplace() ? hardtanh_(x, o.min_val(), o.max_val())
                     : limpid::hardtanh(x, o.min_val(), o.max_val());
}
Tensor softplus(const Tensor& x, const SoftplusOptions& o) {
  return limpid::softplus(x, o.beta(), o.threshold());
}
Tensor threshold(const Tensor& x, const ThresholdOptions& o) {
  return o.inplace() ? threshold_(x, o.threshold(), o.value())
                     : limpid::threshold(x, o.threshold(), o.value());
}
Tensor logsigmoid(const Tensor& x) { return log_sigmoid(x); }
Tensor softsign(const Tensor& x) { return x / (x.abs() + 1); }
Tensor tanhshrink(const Tensor& x) { return x - x.tanh(); }
Tensor softmax(const Tensor& x, const SoftmaxOptions& o) { return x.softmax(o.dim(), o.dtype()); }
Tensor softmin(const Tensor& x, const SoftmaxOptions& o) {
  return (-x).softmax(o.dim(), o.dtype());
}
Tensor log_softmax(const Tensor& x, const SoftmaxOptions& o) {
  return x.log_softmax(o.dim(), o.dtype());
}

Tensor gumbel_softmax(const Tensor& logits, const GumbelSoftmaxFuncOptions& o) {
  const Tensor soft =
      ((logits - empty_like(logits).exponential_().log()) / o.tau()).softmax(o.dim());
  if (!o.hard()) return soft;
  // The values of a one-hot vector, with the gradient of the soft one.
  return zeros_like(soft).scatter(o.dim(), soft.argmax(o.dim(), true), 1) + (soft - soft.detach());
}

Tensor dropout(const Tensor& x, const DropoutFuncOptions& o) {
  return o.inplace() ? dropout_(x, o.p(), o.training()) : limpid::dropout(x, o.p(), o.training());
}
Tensor dropout2d(const Tensor& x, const DropoutFuncOptions& o) { return drop_channels(x, 4, o); }
Tensor dropout3d(const Tensor& x, const DropoutFuncOptions& o) { return drop_channels(x, 5, o); }
Tensor alpha_dropout(const Tensor& x, const AlphaDropoutFuncOptions& o) {
  return o.inplace() ? alpha_dropout_(x, o.p(), o.training())
                     : limpid::alpha_dropout(x, o.p(), o.training());
}
Tensor feature_alpha_dropout(const Tensor& x, const AlphaDropoutFuncOptions& o) {
  return o.inplace() ? feature_alpha_dropout_(x, o.p(), o.training())
                     : limpid::feature_alpha_dropout(x, o.p(), o.training());
}

// Losses and distances

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossOptions& o) {
  return limpid::l1_loss(input, target, reduction_of(o));
}
Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossOptions& o) {
  return limpid::mse_loss(input, target, reduction_of(o));
}
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& o) {
  return limpid::smooth_l1_loss(input, target, reduction_of(o), o.beta().value_or(1));
}
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, const SmoothL1LossOptions& o,
                      double beta) {
  detail::expect("smooth_l1_loss", !o.beta(), "expected beta once, got it in the options too");
  return limpid::smooth_l1_loss(input, target, reduction_of(o), beta);
}
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossOptions& o) {
  return limpid::huber_loss(input, target, reduction_of(o), o.delta());
}
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivLossOptions& o) {
  if (!std::holds_alternative<enumtype::kBatchMean>(o.reduction())) {
    return limpid::kl_div(input, target, reduction_of(o), o.log_target());
  }
  return limpid::kl_div(input, target, Reduction::Sum, o.log_target()) /
         (input.dim() > 0 ? input.size(0) : 1);
}
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, const PoissonNLLLossOptions& o) {
  return limpid::poisson_nll_loss(input, target, o.log_input(), o.full(), o.eps(), reduction_of(o));
}
Tensor soft_margin_loss(const Tensor& input, const Tensor& target, const SoftMarginLossOptions& o) {
  return limpid::soft_margin_loss(input, target, reduction_of(o));
}
Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              const MultiLabelMarginLossOptions& o) {
  return limpid::multilabel_margin_loss(input, target, reduction_of(o));
}
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target,
                            const HingeEmbeddingLossOptions& o) {
  return limpid::hinge_embedding_loss(input, target, o.margin(), reduction_of(o));
}
Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossOptions& o) {
  return limpid::nll_loss(input, target, o.weight(), reduction_of(o), o.ignore_index());
}
Tensor cross_entropy(const Tensor& input, const Tensor& target, const CrossEntropyLossOptions& o) {
  return cross_entropy_loss(input, target, o.weight(), reduction_of(o), o.ignore_index(),
                            o.label_smoothing());
}
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const BCELossOptions& o) {
  return limpid::binary_cross_entropy(input, target, o.weight(), reduction_of(o));
}
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BCEWithLogitsLossOptions& o) {
  return limpid::binary_cross_entropy_with_logits(input, target, o.weight(), o.pos_weight(),
                                                  reduction_of(o));
}
Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const MultiLabelSoftMarginLossOptions& o) {
  const Tensor terms = -(target * log_sigmoid(input) + (1 - target) * log_sigmoid(-input));
  return reduce((o.weight().defined() ? terms * o.weight() : terms).mean(-1), o);
}
Tensor multi_margin_loss(const Tensor& input, const Tensor& target,
                         const MultiMarginLossOptions& o) {
  return limpid::multi_margin_loss(input, target, o.p(), o.margin(), o.weight(), reduction_of(o));
}
Tensor margin_ranking_loss(const Tensor& a, const Tensor& b, const Tensor& c,
                           const MarginRankingLossOptions& o) {
  return limpid::margin_ranking_loss(a, b, c, o.margin(), reduction_of(o));
}
Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& c,
                             const CosineEmbeddingLossOptions& o) {
  return limpid::cosine_embedding_loss(a, b, c, o.margin(), reduction_of(o));
}
Tensor triplet_margin_loss(const Tensor& a, const Tensor& b, const Tensor& c,
                           const TripletMarginLossOptions& o) {
  return limpid::triplet_margin_loss(a, b, c, o.margin(), o.p(), o.eps(), o.swap(),
                                     reduction_of(o));
}
Tensor triplet_margin_with_distance_loss(const Tensor& a, const Tensor& b, const Tensor& c,
                                         const TripletMarginWithDistanceLossOptions& o) {
  const auto distance = [&](const Tensor& x, const Tensor& y) {
    return o.distance_function() ? (*o.distance_function())(x, y) : limpid::pairwise_distance(x, y);
  };
  const Tensor near = distance(a, b), far = distance(a, c);
  return reduce((o.margin() + near - (o.swap() ? minimum(far, distance(b, c)) : far)).clamp_min(0),
                o);
}
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, const CTCLossOptions& o) {
  return limpid::ctc_loss(log_probs, targets, input_lengths, target_lengths, o.blank(),
                          reduction_of(o), o.zero_infinity());
}
Tensor cosine_similarity(const Tensor& input, const Tensor& target,
                         const CosineSimilarityOptions& o) {
  return limpid::cosine_similarity(input, target, o.dim(), o.eps());
}
Tensor pairwise_distance(const Tensor& input, const Tensor& target,
                         const PairwiseDistanceOptions& o) {
  return limpid::pairwise_distance(input, target, o.p(), o.eps(), o.keepdim());
}

}  // namespace functional
}  // namespace limpid::nn
