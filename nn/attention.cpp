#include <limpid/nn/attention.h>

#include "nn/parts.h"

#include <limits>

namespace limpid::nn {

using detail::add_parameter;
using detail::expect;

namespace {

using AttentionCall = functional::MultiheadAttentionForwardFuncOptions;

constexpr std::string_view kAttention = "MultiheadAttention";
constexpr double kHidden = -std::numeric_limits<double>::infinity();

void require_heads(int64_t features, int64_t heads) {
  expect(kAttention, features > 0 && heads > 0 && features % heads == 0,
         "expected a number of heads that divides {} features, got {}", features, heads);
}

std::vector<Tensor> project(const std::array<Tensor, 3>& inputs, const AttentionCall& o) {
  const bool separate = o.use_separate_proj_weight();
  if (!separate && inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2])) {
    return linear(inputs[0], o.in_proj_weight(), o.in_proj_bias()).chunk(3, -1);
  }
  std::vector<Tensor> parts =
      separate ? std::vector{o.q_proj_weight(), o.k_proj_weight(), o.v_proj_weight()}
               : o.in_proj_weight().chunk(3);
  const std::vector<Tensor> biases =
      o.in_proj_bias().defined() ? o.in_proj_bias().chunk(3) : std::vector<Tensor>(3);
  expect(kAttention, parts.size() == 3 && biases.size() == 3,
         "expected weights and biases for queries, keys and values");
  for (std::size_t i = 0; i < 3; ++i) parts[i] = linear(inputs[i], parts[i], biases[i]);
  return parts;
}

// From [length, batch, features] to [batch, heads, length, features / heads].
Tensor split_heads(const Tensor& x, int64_t heads) {
  return x.unflatten(2, {heads, x.size(2) / heads}).permute({1, 2, 0, 3});
}

// The keys or the values of each head, followed by those that the options add.
Tensor complete(Tensor x, const Tensor& bias, const Tensor& fixed, const AttentionCall& o) {
  expect(kAttention, !bias.defined() || !fixed.defined(), "cannot add a bias to static keys");
  const int64_t batch = x.size(1);
  if (bias.defined()) x = cat({x, bias.expand({1, batch, -1})});
  x = fixed.defined() ? fixed.unflatten(0, {batch, o.num_heads()}) : split_heads(x, o.num_heads());
  return o.add_zero_attn() ? constant_pad_nd(x, {0, 0, 0, 1}) : x;
}

Tensor masked(Tensor scores, const AttentionCall& o) {
  // The keys that the options add are never hidden.
  const int64_t added = (o.bias_k().defined() ? 1 : 0) + (o.add_zero_attn() ? 1 : 0);
  const auto widened = [&](const Tensor& mask) {
    return added > 0 ? constant_pad_nd(mask, {0, added}) : mask;
  };
  const int64_t batch = scores.size(0), keys = scores.size(3) - added;
  if (const Tensor& mask = o.attn_mask(); mask.defined()) {
    expect(kAttention, mask.dtype() != kBool,
           "expected an attn_mask to add to the scores, got a bool one; use "
           "zeros(mask.sizes()).masked_fill(mask, -INFINITY)");
    const Tensor added_mask = widened(mask).to(scores.dtype());
    scores = scores + (mask.dim() == 3 ? added_mask.unflatten(0, {batch, -1}) : added_mask);
  }
  if (const Tensor& mask = o.key_padding_mask(); mask.defined()) {
    expect(kAttention, mask.sizes() == Dims{batch, keys},
           "expected a key_padding_mask of sizes [{}, {}], got {}", batch, keys, mask.sizes());
    scores = scores.masked_fill(widened(mask).unsqueeze(1).unsqueeze(2), kHidden);
  }
  return scores;
}

Tensor attend(const MultiheadAttention& attention, const Tensor& x, const Tensor& source,
              const Tensor& mask, const Tensor& padding) {
  return std::get<0>(attention(x, source, source, padding, false, mask));
}

// For the parts of a Transformer, which may be of the user's own types.
void reset_if_known(Module& part) {
  if (auto* layer = dynamic_cast<detail::TransformerParts*>(&part)) layer->reset_parameters();
  if (auto* norm = dynamic_cast<detail::NormState*>(&part)) norm->reset_parameters();
}

}  // namespace

AttentionCall::MultiheadAttentionForwardFuncOptions(int64_t embed_dim_to_check, int64_t num_heads,
                                                    Tensor in_proj_weight, Tensor in_proj_bias,
                                                    Tensor bias_k, Tensor bias_v,
                                                    bool add_zero_attn, double dropout_p,
                                                    Tensor out_proj_weight, Tensor out_proj_bias)
    : embed_dim_to_check_(embed_dim_to_check),
      num_heads_(num_heads),
      in_proj_weight_(std::move(in_proj_weight)),
      in_proj_bias_(std::move(in_proj_bias)),
      bias_k_(std::move(bias_k)),
      bias_v_(std::move(bias_v)),
      add_zero_attn_(add_zero_attn),
      dropout_p_(dropout_p),
      out_proj_weight_(std::move(out_proj_weight)),
      out_proj_bias_(std::move(out_proj_bias)) {}

std::tuple<Tensor, Tensor> functional::multi_head_attention_forward(const Tensor& query,
                                                                    const Tensor& key,
                                                                    const Tensor& value,
                                                                    const AttentionCall& o) {
  const int64_t features = o.embed_dim_to_check();
  require_heads(features, o.num_heads());
  expect(kAttention,
         query.dim() == 3 && key.dim() == 3 && value.dim() == 3 && query.size(2) == features &&
             key.size(1) == query.size(1) && key.sizes().slice(0, 2) == value.sizes().slice(0, 2),
         "expected [length, batch, {}] and keys and values of that batch, got sizes {}, {} and {}",
         features, query.sizes(), key.sizes(), value.sizes());
  const std::vector<Tensor> projected = project({query, key, value}, o);
  const Tensor q = split_heads(projected[0], o.num_heads());
  const Tensor k = complete(projected[1], o.bias_k(), o.static_k(), o);
  const Tensor v = complete(projected[2], o.bias_v(), o.static_v(), o);
  const Tensor scores = masked(matmul(q * (1 / std::sqrt(q.size(3))), k.mT()), o);
  const Tensor weights = limpid::dropout(scores.softmax(-1), o.dropout_p(), o.training());
  const Tensor mixed = matmul(weights, v).permute({2, 0, 1, 3}).flatten(2);
  const Tensor output = linear(mixed, o.out_proj_weight(), o.out_proj_bias());
  if (!o.need_weights()) return {output, Tensor()};
  return {output, o.average_attn_weights() ? weights.mean(1) : weights};
}

MultiheadAttentionImpl::MultiheadAttentionImpl(const MultiheadAttentionOptions& given)
    : Cloneable("torch::nn::MultiheadAttention"), options(given) {
  MultiheadAttentionImpl::reset();
}
MultiheadAttentionImpl::MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads)
    : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}

void MultiheadAttentionImpl::reset() {
  const int64_t width = options.embed_dim();
  require_heads(width, options.num_heads());
  head_dim = width / options.num_heads();
  const bool joint = options.kdim() == width && options.vdim() == width;
  in_proj_weight = add_parameter(*this, "in_proj_weight", {3 * width, width}, joint);
  q_proj_weight = add_parameter(*this, "q_proj_weight", {width, width}, !joint);
  k_proj_weight = add_parameter(*this, "k_proj_weight", {width, options.kdim()}, !joint);
  v_proj_weight = add_parameter(*this, "v_proj_weight", {width, options.vdim()}, !joint);
  in_proj_bias = add_parameter(*this, "in_proj_bias", 3 * width, options.bias());
  bias_k = add_parameter(*this, "bias_k", {1, 1, width}, options.add_bias_kv());
  bias_v = add_parameter(*this, "bias_v", {1, 1, width}, options.add_bias_kv());
  out_proj = register_module("out_proj", Linear(LinearOptions(width, width).bias(options.bias())));
  _reset_parameters();
}

void MultiheadAttentionImpl::_reset_parameters() {
  for (const Tensor& weight : {in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight}) {
    if (weight.defined()) init::xavier_uniform_(weight);
  }
  for (const Tensor& bias : {in_proj_bias, out_proj->bias}) {
    if (bias.defined()) init::zeros_(bias);
  }
  for (const Tensor& bias : {bias_k, bias_v}) {
    if (bias.defined()) init::xavier_normal_(bias);
  }
}

std::tuple<Tensor, Tensor> MultiheadAttentionImpl::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& key_padding_mask,
    bool need_weights, const Tensor& attn_mask, bool average_attn_weights) {
  AttentionCall call(options.embed_dim(), options.num_heads(), in_proj_weight, in_proj_bias, bias_k,
                     bias_v, options.add_zero_attn(), options.dropout(), out_proj->weight,
                     out_proj->bias);
  call.training(is_training()).key_padding_mask(key_padding_mask).attn_mask(attn_mask);
  call.need_weights(need_weights).average_attn_weights(average_attn_weights);
  call.use_separate_proj_weight(!in_proj_weight.defined());
  call.q_proj_weight(q_proj_weight).k_proj_weight(k_proj_weight).v_proj_weight(v_proj_weight);
  return functional::multi_head_attention_forward(query, key, value, call);
}

namespace detail {

void TransformerParts::register_parts(Module& owner, bool decodes) {
  const auto add = [&]<class Part>(const char* name, Part& part, const auto& settings) {
    part = owner.register_module(name, Part(settings));
  };
  const int64_t width = options.d_model();
  const auto attention =
      MultiheadAttentionOptions(width, options.nhead()).dropout(options.dropout());
  const LayerNormOptions norm({width});
  add("self_attn", self_attn, attention);
  if (decodes) add("multihead_attn", multihead_attn, attention);
  add("linear1", linear1, LinearOptions(width, options.dim_feedforward()));
  add("dropout", dropout, options.dropout());
  add("linear2", linear2, LinearOptions(options.dim_feedforward(), width));
  add("norm1", norm1, norm);
  add("norm2", norm2, norm);
  if (decodes) add("norm3", norm3, norm);
  add("dropout1", dropout1, options.dropout());
  add("dropout2", dropout2, options.dropout());
  if (decodes) add("dropout3", dropout3, options.dropout());
}

void TransformerParts::reset_parameters() {
  for (const MultiheadAttention& attention : {self_attn, multihead_attn}) {
    if (attention) attention->_reset_parameters();
  }
  for (const Linear& layer : {linear1, linear2}) layer->reset_parameters();
  for (const LayerNorm& norm : {norm1, norm2, norm3}) {
    if (norm) norm->reset_parameters();
  }
}

Tensor TransformerParts::feed_forward(const Tensor& x) {
  const Tensor wide = linear1(x);
  const activation_t& activation = options.activation();
  if (const auto* own = std::get_if<2>(&activation)) return linear2(dropout((*own)(wide)));
  const bool is_relu = std::holds_alternative<enumtype::kReLU>(activation);
  return linear2(dropout(is_relu ? wide.relu() : wide.gelu()));
}

void TransformerStack::register_stack(Module& owner, const Module& layer, int64_t count,
                                      const AnyModule& last) {
  layers = owner.register_module("layers", ModuleList());
  for (int64_t i = 0; i < count; ++i) layers->push_back(layer.clone());
  norm = last.clone();
  if (!norm.is_empty()) owner.register_module("norm", norm.ptr());
}

void TransformerStack::reset_parameters() {
  for (const auto& layer : *layers) reset_if_known(*layer);
  if (!norm.is_empty()) reset_if_known(*norm.ptr());
}

}  // namespace detail

TransformerEncoderLayerImpl::TransformerEncoderLayerImpl(TransformerEncoderLayerOptions given)
    : TransformerParts(std::move(given)) {
  TransformerEncoderLayerImpl::reset();
}
TransformerEncoderLayerImpl::TransformerEncoderLayerImpl(int64_t d_model, int64_t nhead)
    : TransformerEncoderLayerImpl(TransformerEncoderLayerOptions(d_model, nhead)) {}
void TransformerEncoderLayerImpl::reset() { register_parts(*this, false); }

Tensor TransformerEncoderLayerImpl::forward(const Tensor& src, const Tensor& src_mask,
                                            const Tensor& src_key_padding_mask) {
  const Tensor x =
      norm1(src + dropout1(attend(self_attn, src, src, src_mask, src_key_padding_mask)));
  return norm2(x + dropout2(feed_forward(x)));
}

TransformerDecoderLayerImpl::TransformerDecoderLayerImpl(TransformerDecoderLayerOptions given)
    : TransformerParts(std::move(given)) {
  TransformerDecoderLayerImpl::reset();
}
TransformerDecoderLayerImpl::TransformerDecoderLayerImpl(int64_t d_model, int64_t nhead)
    : TransformerDecoderLayerImpl(TransformerDecoderLayerOptions(d_model, nhead)) {}
void TransformerDecoderLayerImpl::reset() { register_parts(*this, true); }

Tensor TransformerDecoderLayerImpl::forward(const Tensor& tgt, const Tensor& memory,
                                            const Tensor& tgt_mask, const Tensor& memory_mask,
                                            const Tensor& tgt_key_padding_mask,
                                            const Tensor& memory_key_padding_mask) {
  Tensor x = norm1(tgt + dropout1(attend(self_attn, tgt, tgt, tgt_mask, tgt_key_padding_mask)));
  x = norm2(x + dropout2(attend(multihead_attn, x, memory, memory_mask, memory_key_padding_mask)));
  return norm3(x + dropout3(feed_forward(x)));
}

TransformerEncoderOptions::TransformerEncoderOptions(TransformerEncoderLayer layer,
                                                     int64_t num_layers)
    : encoder_layer_(std::move(layer)), num_layers_(num_layers) {}
TransformerEncoderOptions::TransformerEncoderOptions(const TransformerEncoderLayerOptions& layer,
                                                     int64_t num_layers)
    : encoder_layer_(layer), num_layers_(num_layers) {}

TransformerEncoderImpl::TransformerEncoderImpl(TransformerEncoderOptions given)
    : options(std::move(given)) {
  TransformerEncoderImpl::reset();
}
TransformerEncoderImpl::TransformerEncoderImpl(TransformerEncoderLayer layer, int64_t num_layers)
    : TransformerEncoderImpl(TransformerEncoderOptions(std::move(layer), num_layers)) {}

void TransformerEncoderImpl::reset() {
  register_stack(*this, *options.encoder_layer(), options.num_layers(), options.norm());
}

Tensor TransformerEncoderImpl::forward(const Tensor& src, const Tensor& src_mask,
                                       const Tensor& src_key_padding_mask) {
  Tensor x = src;
  for (const auto& layer : *layers) {
    x = detail::cast<TransformerEncoderLayerImpl>(*layer).forward(x, src_mask,
                                                                  src_key_padding_mask);
  }
  return norm.is_empty() ? x : norm.forward(x);
}

TransformerDecoderOptions::TransformerDecoderOptions(TransformerDecoderLayer layer,
                                                     int64_t num_layers)
    : decoder_layer_(std::move(layer)), num_layers_(num_layers) {}
TransformerDecoderOptions::TransformerDecoderOptions(const TransformerDecoderLayerOptions& layer,
                                                     int64_t num_layers)
    : decoder_layer_(layer), num_layers_(num_layers) {}

TransformerDecoderImpl::TransformerDecoderImpl(TransformerDecoderOptions given)
    : options(std::move(given)) {
  TransformerDecoderImpl::reset();
}
TransformerDecoderImpl::TransformerDecoderImpl(TransformerDecoderLayer layer, int64_t num_layers)
    : TransformerDecoderImpl(TransformerDecoderOptions(std::move(layer), num_layers)) {}

void TransformerDecoderImpl::reset() {
  register_stack(*this, *options.decoder_layer(), options.num_layers(), options.norm());
}

Tensor TransformerDecoderImpl::forward(const Tensor& tgt, const Tensor& memory,
                                       const Tensor& tgt_mask, const Tensor& memory_mask,
                                       const Tensor& tgt_key_padding_mask,
                                       const Tensor& memory_key_padding_mask) {
  Tensor x = tgt;
  for (const auto& layer : *layers) {
    x = detail::cast<TransformerDecoderLayerImpl>(*layer).forward(
        x, memory, tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask);
  }
  return norm.is_empty() ? x : norm.forward(x);
}

TransformerImpl::TransformerImpl(TransformerOptions given) : options(std::move(given)) {
  TransformerImpl::reset();
}

void TransformerImpl::reset() {
  TransformerEncoderLayerOptions layer(options.d_model(), options.nhead());
  layer.dim_feedforward(options.dim_feedforward()).dropout(options.dropout());
  layer.activation(options.activation());
  const AnyModule norm(LayerNorm(LayerNormOptions({options.d_model()})));
  encoder = options.custom_encoder().clone();
  decoder = options.custom_decoder().clone();
  if (encoder.is_empty()) {
    encoder = std::make_shared<TransformerEncoderImpl>(
        TransformerEncoderOptions(layer, options.num_encoder_layers()).norm(norm));
  }
  if (decoder.is_empty()) {
    decoder = std::make_shared<TransformerDecoderImpl>(
        TransformerDecoderOptions(layer, options.num_decoder_layers()).norm(norm));
  }
  register_module("encoder", encoder.ptr());
  register_module("decoder", decoder.ptr());
  reset_parameters();
}

void TransformerImpl::reset_parameters() {
  for (const Tensor& parameter : parameters()) {
    if (parameter.dim() > 1) init::xavier_uniform_(parameter);
  }
}

Tensor TransformerImpl::forward(const Tensor& src, const Tensor& tgt, const Tensor& src_mask,
                                const Tensor& tgt_mask, const Tensor& memory_mask,
                                const Tensor& src_key_padding_mask,
                                const Tensor& tgt_key_padding_mask,
                                const Tensor& memory_key_padding_mask) {
  const Tensor memory = encoder.forward(src, src_mask, src_key_padding_mask);
  return decoder.forward(tgt, memory, tgt_mask, memory_mask, tgt_key_padding_mask,
                         memory_key_padding_mask);
}

Tensor TransformerImpl::generate_square_subsequent_mask(int64_t size) {
  return full({size, size}, kHidden).triu(1);
}

}  // namespace limpid::nn
