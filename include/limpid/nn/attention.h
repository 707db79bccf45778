// Multi-head attention and the Transformer. Sequences have sizes [length, batch, features].
//
// An attention mask, [queries, keys], is added to the scores, so it hides a key with -infinity. A
// padding mask, [batch, keys], is true for the keys to hide.
#pragma once

#include <limpid/nn/activations.h>
#include <limpid/nn/containers.h>
#include <limpid/nn/linear.h>
#include <limpid/nn/normalization.h>

namespace limpid::nn {

namespace functional {

struct MultiheadAttentionForwardFuncOptions {
  MultiheadAttentionForwardFuncOptions(int64_t embed_dim_to_check, int64_t num_heads,
                                       Tensor in_proj_weight, Tensor in_proj_bias, Tensor bias_k,
                                       Tensor bias_v, bool add_zero_attn, double dropout_p,
                                       Tensor out_proj_weight, Tensor out_proj_bias);
  LIMPID_ARG(int64_t, embed_dim_to_check);
  LIMPID_ARG(int64_t, num_heads);
  LIMPID_ARG(Tensor, in_proj_weight);
  LIMPID_ARG(Tensor, in_proj_bias);
  LIMPID_ARG(Tensor, bias_k);
  LIMPID_ARG(Tensor, bias_v);
  LIMPID_ARG(bool, add_zero_attn);
  LIMPID_ARG(double, dropout_p);
  LIMPID_ARG(Tensor, out_proj_weight);
  LIMPID_ARG(Tensor, out_proj_bias);
  LIMPID_ARG(bool, training) = true;
  LIMPID_ARG(Tensor, key_padding_mask);
  LIMPID_ARG(bool, need_weights) = true;
  LIMPID_ARG(Tensor, attn_mask);
  LIMPID_ARG(bool, use_separate_proj_weight) = false;
  LIMPID_ARG(Tensor, q_proj_weight);
  LIMPID_ARG(Tensor, k_proj_weight);
  LIMPID_ARG(Tensor, v_proj_weight);
  LIMPID_ARG(Tensor, static_k);
  LIMPID_ARG(Tensor, static_v);
  LIMPID_ARG(bool, average_attn_weights) = true;
};

std::tuple<Tensor, Tensor> multi_head_attention_forward(
    const Tensor& query, const Tensor& key, const Tensor& value,
    const MultiheadAttentionForwardFuncOptions& options);

}  // namespace functional

struct MultiheadAttentionOptions {
  MultiheadAttentionOptions(int64_t embed_dim, int64_t num_heads)
      : embed_dim_(embed_dim), num_heads_(num_heads), kdim_(embed_dim), vdim_(embed_dim) {}
  LIMPID_ARG(int64_t, embed_dim);
  LIMPID_ARG(int64_t, num_heads);
  LIMPID_ARG(double, dropout) = 0;
  LIMPID_ARG(bool, bias) = true;
  LIMPID_ARG(bool, add_bias_kv) = false;
  LIMPID_ARG(bool, add_zero_attn) = false;
  LIMPID_ARG(int64_t, kdim);
  LIMPID_ARG(int64_t, vdim);
};

struct MultiheadAttentionImpl : Cloneable<MultiheadAttentionImpl> {
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& given);
  MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads);

  /// Gives the output and, if they are needed, the attention weights.
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true);
  void reset() override;
  void _reset_parameters();

  MultiheadAttentionOptions options;
  int64_t head_dim = 0;
  /// `in_proj_weight` stands for the three after it, unless `kdim` or `vdim` differs.
  Tensor in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v;
  Linear out_proj = nullptr;
};
LIMPID_MODULE(MultiheadAttention);

using activation_t =
    std::variant<enumtype::kReLU, enumtype::kGELU, std::function<Tensor(const Tensor&)>>;

struct TransformerEncoderLayerOptions {
  TransformerEncoderLayerOptions(int64_t d_model, int64_t nhead)
      : d_model_(d_model), nhead_(nhead) {}
  LIMPID_ARG(int64_t, d_model);
  LIMPID_ARG(int64_t, nhead);
  LIMPID_ARG(int64_t, dim_feedforward) = 2048;
  LIMPID_ARG(double, dropout) = 0.1;
  LIMPID_ARG(activation_t, activation) = kReLU;
};
using TransformerDecoderLayerOptions = TransformerEncoderLayerOptions;

namespace detail {

/// The parts of a layer, in which each residual sum is normalised.
struct TransformerParts {
  explicit TransformerParts(TransformerEncoderLayerOptions given) : options(std::move(given)) {}

  void reset_parameters();

  TransformerEncoderLayerOptions options;
  /// An encoder's `multihead_attn`, `norm3` and `dropout3` are empty.
  MultiheadAttention self_attn = nullptr, multihead_attn = nullptr;
  Linear linear1 = nullptr, linear2 = nullptr;
  LayerNorm norm1 = nullptr, norm2 = nullptr, norm3 = nullptr;
  Dropout dropout = nullptr, dropout1 = nullptr, dropout2 = nullptr, dropout3 = nullptr;

 protected:
  void register_parts(Module& owner, bool decodes);
  Tensor feed_forward(const Tensor& x);
};

}  // namespace detail

struct TransformerEncoderLayerImpl : Cloneable<TransformerEncoderLayerImpl>,
                                     detail::TransformerParts {
  explicit TransformerEncoderLayerImpl(TransformerEncoderLayerOptions given);
  TransformerEncoderLayerImpl(int64_t d_model, int64_t nhead);

  Tensor forward(const Tensor& src, const Tensor& src_mask = {},
                 const Tensor& src_key_padding_mask = {});
  void reset() override;
};
LIMPID_MODULE(TransformerEncoderLayer);

struct TransformerDecoderLayerImpl : Cloneable<TransformerDecoderLayerImpl>,
                                     detail::TransformerParts {
  explicit TransformerDecoderLayerImpl(TransformerDecoderLayerOptions given);
  TransformerDecoderLayerImpl(int64_t d_model, int64_t nhead);

  Tensor forward(const Tensor& tgt, const Tensor& memory, const Tensor& tgt_mask = {},
                 const Tensor& memory_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});
  void reset() override;
};
LIMPID_MODULE(TransformerDecoderLayer);

/// The layers and the final `norm`, if there is one, are clones of those given here.
struct TransformerEncoderOptions {
  TransformerEncoderOptions(TransformerEncoderLayer layer, int64_t num_layers);
  TransformerEncoderOptions(const TransformerEncoderLayerOptions& layer, int64_t num_layers);
  LIMPID_ARG(TransformerEncoderLayer, encoder_layer);
  LIMPID_ARG(int64_t, num_layers);
  LIMPID_ARG(AnyModule, norm);
};
struct TransformerDecoderOptions {
  TransformerDecoderOptions(TransformerDecoderLayer layer, int64_t num_layers);
  TransformerDecoderOptions(const TransformerDecoderLayerOptions& layer, int64_t num_layers);
  LIMPID_ARG(TransformerDecoderLayer, decoder_layer);
  LIMPID_ARG(int64_t, num_layers);
  LIMPID_ARG(AnyModule, norm);
};

namespace detail {

struct TransformerStack {
  void reset_parameters();

  ModuleList layers = nullptr;
  AnyModule norm;

 protected:
  void register_stack(Module& owner, const Module& layer, int64_t count, const AnyModule& last);
};

}  // namespace detail

struct TransformerEncoderImpl : Cloneable<TransformerEncoderImpl>, detail::TransformerStack {
  explicit TransformerEncoderImpl(TransformerEncoderOptions given);
  TransformerEncoderImpl(TransformerEncoderLayer layer, int64_t num_layers);

  Tensor forward(const Tensor& src, const Tensor& src_mask = {},
                 const Tensor& src_key_padding_mask = {});
  void reset() override;

  TransformerEncoderOptions options;
};
LIMPID_MODULE(TransformerEncoder);

struct TransformerDecoderImpl : Cloneable<TransformerDecoderImpl>, detail::TransformerStack {
  explicit TransformerDecoderImpl(TransformerDecoderOptions given);
  TransformerDecoderImpl(TransformerDecoderLayer layer, int64_t num_layers);

  Tensor forward(const Tensor& tgt, const Tensor& memory, const Tensor& tgt_mask = {},
                 const Tensor& memory_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});
  void reset() override;

  TransformerDecoderOptions options;
};
LIMPID_MODULE(TransformerDecoder);

struct TransformerOptions {
  TransformerOptions() = default;
  TransformerOptions(int64_t d_model, int64_t nhead, int64_t num_encoder_layers = 6,
                     int64_t num_decoder_layers = 6)
      : d_model_(d_model),
        nhead_(nhead),
        num_encoder_layers_(num_encoder_layers),
        num_decoder_layers_(num_decoder_layers) {}
  LIMPID_ARG(int64_t, d_model) = 512;
  LIMPID_ARG(int64_t, nhead) = 8;
  LIMPID_ARG(int64_t, num_encoder_layers) = 6;
  LIMPID_ARG(int64_t, num_decoder_layers) = 6;
  LIMPID_ARG(int64_t, dim_feedforward) = 2048;
  LIMPID_ARG(double, dropout) = 0.1;
  LIMPID_ARG(activation_t, activation) = kReLU;
  LIMPID_ARG(AnyModule, custom_encoder);
  LIMPID_ARG(AnyModule, custom_decoder);
};

struct TransformerImpl : Cloneable<TransformerImpl> {
  explicit TransformerImpl(TransformerOptions given);

  Tensor forward(const Tensor& src, const Tensor& tgt, const Tensor& src_mask = {},
                 const Tensor& tgt_mask = {}, const Tensor& memory_mask = {},
                 const Tensor& src_key_padding_mask = {}, const Tensor& tgt_key_padding_mask = {},
                 const Tensor& memory_key_padding_mask = {});
  void reset() override;
  void reset_parameters();
  /// The mask that hides from each position those after it.
  static Tensor generate_square_subsequent_mask(int64_t size);

  TransformerOptions options;
  AnyModule encoder, decoder;
};
LIMPID_MODULE(Transformer);

}  // namespace limpid::nn
