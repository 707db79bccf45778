#include <limpid/nn/linear.h>

#include <limpid/dispatch/keys.h>
#include "nn/parts.h"

namespace limpid::nn {

using detail::add_parameter;
using detail::expect;
using detail::print_layer;

namespace {

const Tensor& weight_to_draw(const auto& layer) {
  expect("reset_parameters", !layer.quantized,
         "expected a float weight, got a quantized one; reset the layer before quantize");
  return layer.weight;
}

}  // namespace

LinearImpl::LinearImpl(const LinearOptions& given) : options(given) { LinearImpl::reset(); }
LinearImpl::LinearImpl(int64_t in_features, int64_t out_features)
    : LinearImpl(LinearOptions(in_features, out_features)) {}

void LinearImpl::reset() {
  if (quantized) {
    register_quantized();
  } else {
    weight = add_parameter(*this, "weight", {options.out_features(), options.in_features()});
  }
  bias = add_parameter(*this, "bias", options.out_features(), options.bias());
  if (!quantized) reset_parameters();
}

void LinearImpl::reset_parameters() {
  detail::draw_for_fan(weight_to_draw(*this).size(1), {weight, bias});
}

void LinearImpl::pretty_print(std::ostream& stream) const {
  print_layer(stream, "Linear",
              {{"in_features", options.in_features()},
               {"out_features", options.out_features()},
               {"bias", options.bias()}});
}

BilinearImpl::BilinearImpl(const BilinearOptions& given) : options(given) { BilinearImpl::reset(); }
BilinearImpl::BilinearImpl(int64_t in1_features, int64_t in2_features, int64_t out_features)
    : BilinearImpl(BilinearOptions(in1_features, in2_features, out_features)) {}

void BilinearImpl::reset() {
  weight = add_parameter(*this, "weight",
                         {options.out_features(), options.in1_features(), options.in2_features()});
  bias = add_parameter(*this, "bias", options.out_features(), options.bias());
  reset_parameters();
}

void BilinearImpl::reset_parameters() { detail::draw_for_fan(weight.size(1), {weight, bias}); }

void BilinearImpl::pretty_print(std::ostream& stream) const {
  print_layer(stream, "Bilinear",
              {{"in1_features", options.in1_features()},
               {"in2_features", options.in2_features()},
               {"out_features", options.out_features()},
               {"bias", options.bias()}});
}

// Embeddings. These templates take any of the options classes, which have fields in common.
namespace {

std::optional<int64_t> padding_row(int64_t rows, const auto& options) {
  const std::optional<int64_t> row = options.padding_idx();
  if (!row) return {};
  expect("embedding", *row >= -rows && *row < rows, "expected a padding_idx from {} to {}, got {}",
         -rows, rows - 1, *row);
  return *row < 0 ? *row + rows : *row;
}

void limit_norms(const Tensor& weight, const Tensor& indices, const auto& o) {
  const NoGradGuard no_grad;
  if (o.max_norm()) embedding_renorm_(weight, indices, *o.max_norm(), o.norm_type());
}

Tensor look_up(const Tensor& indices, const Tensor& weight, const auto& o) {
  const int64_t padding = padding_row(weight.size(0), o).value_or(-1);
  limit_norms(weight, indices, o);
  return embedding(weight, indices, padding, o.scale_grad_by_freq());
}

Tensor look_up_bags(const Tensor& indices, const Tensor& weight, Tensor offsets,
                    const Tensor& weights, const auto& o) {
  expect("embedding_bag", indices.dim() == (offsets.defined() ? 1 : 2),
         "expected a list of indices with offsets or a matrix without, got sizes {}",
         indices.sizes());
  expect("embedding_bag", !weights.defined() || weights.sizes() == indices.sizes(),
         "expected per_sample_weights of the indices' sizes {}", indices.sizes());
  const bool has_last = offsets.defined() && o.include_last_offset();
  if (!offsets.defined()) offsets = arange(indices.size(0), indices.options()) * indices.size(1);
  const std::optional<int64_t> padding = padding_row(weight.size(0), o);
  limit_norms(weight, indices, o);
  return std::get<0>(
      embedding_bag(weight, indices.flatten(), offsets, o.scale_grad_by_freq(), o.mode().index(),
                    false, weights.defined() ? weights.flatten() : Tensor(), has_last, padding));
}

void register_table(auto& layer) {
  auto& o = layer.options;
  o.padding_idx(padding_row(o.num_embeddings(), o));
  const Dims sizes{o.num_embeddings(), o.embedding_dim()};
  if (!o._weight().defined()) {
    layer.weight = add_parameter(layer, "weight", sizes);
    return layer.reset_parameters();
  }
  expect("embedding", o._weight().sizes() == sizes, "expected a weight of sizes {}, got {}", sizes,
         o._weight().sizes());
  layer.weight = layer.register_parameter("weight", detail::own_handle(layer.weight, o._weight()));
}

void draw_table(const Tensor& weight, std::optional<int64_t> padding) {
  const NoGradGuard no_grad;
  weight.normal_();
  if (padding) weight[*padding].zero_();
}

template <class Options>
Options options_around(const Tensor& embeddings, const auto& o) {
  expect("from_pretrained", embeddings.dim() == 2, "expected a matrix, got sizes {}",
         embeddings.sizes());
  return Options(embeddings.size(0), embeddings.size(1))
      ._weight(embeddings)
      .padding_idx(o.padding_idx())
      .max_norm(o.max_norm())
      .norm_type(o.norm_type())
      .scale_grad_by_freq(o.scale_grad_by_freq())
      .sparse(o.sparse());
}

}  // namespace

Tensor functional::embedding(const Tensor& indices, const Tensor& weight,
                             const EmbeddingFuncOptions& options) {
  return look_up(indices, weight, options);
}

Tensor functional::embedding_bag(const Tensor& indices, const Tensor& weight,
                                 const EmbeddingBagFuncOptions& options) {
  return look_up_bags(indices, weight, options.offsets(), options.per_sample_weights(), options);
}

EmbeddingImpl::EmbeddingImpl(EmbeddingOptions given) : options(std::move(given)) {
  EmbeddingImpl::reset();
}
EmbeddingImpl::EmbeddingImpl(int64_t num_embeddings, int64_t embedding_dim)
    : EmbeddingImpl(EmbeddingOptions(num_embeddings, embedding_dim)) {}
Tensor EmbeddingImpl::forward(const Tensor& indices) {
  return quantized ? quantized_embedding(quantized->packed, indices)
                   : look_up(indices, weight, options);
}
void EmbeddingImpl::reset() { quantized ? register_quantized() : register_table(*this); }
void EmbeddingImpl::reset_parameters() { draw_table(weight_to_draw(*this), options.padding_idx()); }

void EmbeddingImpl::pretty_print(std::ostream& stream) const {
  const EmbeddingOptions& o = options;
  print_layer(stream, "Embedding",
              {{"num_embeddings", o.num_embeddings()},
               {"embedding_dim", o.embedding_dim()},
               {"padding_idx", o.padding_idx(), o.padding_idx().has_value()},
               {"max_norm", o.max_norm(), o.max_norm().has_value()},
               {"norm_type", o.norm_type(), o.norm_type() != 2},
               {"scale_grad_by_freq", true, o.scale_grad_by_freq()},
               {"sparse", true, o.sparse()}});
}

Embedding Embedding::from_pretrained(const Tensor& embeddings,
                                     const EmbeddingFromPretrainedOptions& options) {
  Embedding layer(options_around<EmbeddingOptions>(embeddings, options));
  layer->weight.requires_grad_(!options.freeze());
  return layer;
}

EmbeddingBagImpl::EmbeddingBagImpl(EmbeddingBagOptions given) : options(std::move(given)) {
  EmbeddingBagImpl::reset();
}
EmbeddingBagImpl::EmbeddingBagImpl(int64_t num_embeddings, int64_t embedding_dim)
    : EmbeddingBagImpl(EmbeddingBagOptions(num_embeddings, embedding_dim)) {}
Tensor EmbeddingBagImpl::forward(const Tensor& indices, const Tensor& offsets,
                                 const Tensor& per_sample_weights) {
  return look_up_bags(indices, weight, offsets, per_sample_weights, options);
}
void EmbeddingBagImpl::reset() { register_table(*this); }
void EmbeddingBagImpl::reset_parameters() { draw_table(weight, options.padding_idx()); }

void EmbeddingBagImpl::pretty_print(std::ostream& stream) const {
  const EmbeddingBagOptions& o = options;
  print_layer(stream, "EmbeddingBag",
              {{"num_embeddings", o.num_embeddings()},
               {"embedding_dim", o.embedding_dim()},
               {"max_norm", o.max_norm(), o.max_norm().has_value()},
               {"norm_type", o.norm_type(), o.norm_type() != 2},
               {"scale_grad_by_freq", true, o.scale_grad_by_freq()},
               {"sparse", true, o.sparse()},
               {"mode", o.mode(), !std::holds_alternative<enumtype::kMean>(o.mode())},
               {"include_last_offset", true, o.include_last_offset()},
               {"padding_idx", o.padding_idx(), o.padding_idx().has_value()}});
}

EmbeddingBag EmbeddingBag::from_pretrained(const Tensor& embeddings,
                                           const EmbeddingBagFromPretrainedOptions& options) {
  EmbeddingBag layer(options_around<EmbeddingBagOptions>(embeddings, options)
                         .mode(options.mode())
                         .include_last_offset(options.include_last_offset()));
  layer->weight.requires_grad_(!options.freeze());
  return layer;
}

AdaptiveLogSoftmaxWithLossImpl::AdaptiveLogSoftmaxWithLossImpl(
    AdaptiveLogSoftmaxWithLossOptions given)
    : options(std::move(given)) {
  AdaptiveLogSoftmaxWithLossImpl::reset();
}
AdaptiveLogSoftmaxWithLossImpl::AdaptiveLogSoftmaxWithLossImpl(int64_t in_features,
                                                               int64_t n_classes,
                                                               std::vector<int64_t> cutoffs)
    : AdaptiveLogSoftmaxWithLossImpl(
          AdaptiveLogSoftmaxWithLossOptions(in_features, n_classes, std::move(cutoffs))) {}

void AdaptiveLogSoftmaxWithLossImpl::reset() {
  cutoffs = options.cutoffs();
  cutoffs.push_back(options.n_classes());
  expect("AdaptiveLogSoftmaxWithLoss",
         cutoffs.size() > 1 && cutoffs[0] > 0 && options.div_value() > 0 &&
             std::ranges::adjacent_find(cutoffs, std::greater_equal()) == cutoffs.end(),
         "expected a positive div_value, and cutoffs that rise from 1 to at most {}, got {} and {}",
         options.n_classes() - 1, options.div_value(), Dims(options.cutoffs()));
  const int64_t in = options.in_features(), clusters = std::ssize(cutoffs) - 1;
  head = register_module(
      "head", Linear(LinearOptions(in, cutoffs[0] + clusters).bias(options.head_bias())));
  tail = register_module("tail", ModuleList());
  for (int64_t i = 1; i <= clusters; ++i) {
    const auto width = static_cast<int64_t>(in / std::pow(options.div_value(), i));
    tail->push_back(
        Sequential(Linear(LinearOptions(in, width).bias(false)),
                   Linear(LinearOptions(width, cutoffs[i] - cutoffs[i - 1]).bias(false))));
  }
}

void AdaptiveLogSoftmaxWithLossImpl::reset_parameters() {
  apply([](Module& part) {
    if (auto* layer = part.as<Linear>()) layer->reset_parameters();
  });
}

ASMoutput AdaptiveLogSoftmaxWithLossImpl::forward(const Tensor& x, const Tensor& target) {
  expect("AdaptiveLogSoftmaxWithLoss",
         target.dim() <= 1 && x.dim() == target.dim() + 1 &&
             (x.dim() == 1 || x.size(0) == target.size(0)),
         "expected a target for each row, got sizes {} and {}", x.sizes(), target.sizes());
  if (x.dim() == 1) {
    const ASMoutput batched = forward(x.unsqueeze(0), target.unsqueeze(0));
    return {batched.output.squeeze(0), batched.loss};
  }
  expect("AdaptiveLogSoftmaxWithLoss",
         ((target >= 0) & (target < cutoffs.back())).all().item<bool>(),
         "expected targets from 0 to {}", cutoffs.back() - 1);
  const auto score = [](const Tensor& logits, const Tensor& classes) {
    return logits.log_softmax(1).gather(1, classes.unsqueeze(1)).squeeze(1);
  };
  Tensor in_head = target, output = x.new_zeros(target.sizes());
  for (std::size_t i = 0; i < tail->size(); ++i) {
    const Tensor is_inside = (target >= cutoffs[i]) & (target < cutoffs[i + 1]);
    const Tensor rows = is_inside.nonzero().squeeze(1);
    if (rows.numel() == 0) continue;
    in_head = in_head.masked_fill(is_inside, cutoffs[0] + static_cast<int64_t>(i));
    const Tensor logits = tail->at<SequentialImpl>(i).forward(x.index_select(0, rows));
    output = output.index_copy(0, rows, score(logits, target.index_select(0, rows) - cutoffs[i]));
  }
  output = output + score(head(x), in_head);
  return {output, -output.mean().item<double>()};
}

Tensor AdaptiveLogSoftmaxWithLossImpl::log_prob(const Tensor& x) {
  const Tensor of_head = head(x).log_softmax(-1);
  std::vector<Tensor> parts{of_head.narrow(-1, 0, cutoffs[0])};
  for (std::size_t i = 0; i < tail->size(); ++i) {
    parts.push_back(tail->at<SequentialImpl>(i).forward(x).log_softmax(-1) +
                    of_head.narrow(-1, cutoffs[0] + static_cast<int64_t>(i), 1));
  }
  return cat(parts, -1);
}

void AdaptiveLogSoftmaxWithLossImpl::pretty_print(std::ostream& stream) const {
  stream << "torch::nn::AdaptiveLogSoftmaxWithLoss";
}

}  // namespace limpid::nn
