#include <chat/model.h>

#include <common/checkpoint.h>

#include <limpid/limpid.h>
#include <limpid/nn/quantize.h>

#include <fmt/core.h>

#include <string>
#include <utility>

namespace chat {
namespace {

// The part of a checkpoint whose names start with `prefix`.
struct Weights {
  Tensor at(const std::string& name, const limpid::Dims& sizes) const {
    return examples::weight_of_sizes(checkpoint, prefix + name, sizes);
  }

  // One layer for the named ones, which have one input: its outputs are theirs side by side.
  nn::Linear linear(int64_t in, const std::vector<std::pair<std::string, int64_t>>& outs,
                    bool has_bias) const {
    std::vector<Tensor> weights, biases;
    for (const auto& [name, out] : outs) {
      weights.push_back(at(name + ".weight", {out, in}));
      if (has_bias) biases.push_back(at(name + ".bias", {out}));
    }
    nn::Linear layer(nn::LinearOptions(0, 0).bias(has_bias));  // So that it draws no weights.
    layer->weight.requires_grad_(false).set_data(limpid::cat(weights));
    if (has_bias) layer->bias.requires_grad_(false).set_data(limpid::cat(biases));
    layer->options.in_features(in).out_features(layer->weight.size(0));
    return layer;
  }

  const limpid::Safetensors& checkpoint;
  std::string prefix;
};

// Element i of a head's first half and element i of its second are a point, which is turned by an
// angle that grows with the position. This has the two columns of each such rotation, as
// [capacity, column, 1, 2, head_width / 2].
Tensor rotations(const Config& config, int64_t capacity) {
  const Tensor angles = limpid::arange(capacity, limpid::kFloat64)
                            .outer(limpid::tensor(config.frequencies, limpid::kFloat64));
  const Tensor cos = angles.cos().to(limpid::kFloat32), sin = angles.sin().to(limpid::kFloat32);
  return limpid::stack({cos, sin, -sin, cos}, 1).view({capacity, 2, 1, 2, -1});
}

// Where in the text a call's tokens are. All blocks share it.
struct Place {
  // From and to [tokens, heads, head_width].
  Tensor rotate(const Tensor& heads) const {
    const Tensor halves = heads.unflatten(2, {2, -1});
    return (halves.narrow(2, 0, 1) * column0).addcmul_(halves.narrow(2, 1, 1), column1).flatten(2);
  }

  int64_t start, end;
  Tensor column0, column1;
  // Which positions each token sees. Undefined for one token, which sees all, and at the start.
  Tensor visible;
};

}  // namespace

class Block : public nn::Module {
 public:
  Block(const Config& config, const Weights& weights, int64_t capacity)
      : heads_(config.heads), key_heads_(config.key_heads), epsilon_(config.epsilon) {
    const int64_t width = config.width, inner = config.inner_width;
    const int64_t queries = heads_ * config.head_width, keys = key_heads_ * config.head_width;
    const auto norm = [&](const std::string& name) {
      return register_parameter(name, weights.at(name + ".weight", {width}), false);
    };
    attention_norm_ = norm("input_layernorm");
    mlp_norm_ = norm("post_attention_layernorm");
    qkv_ = register_module("qkv", weights.linear(width,
                                                 {{"self_attn.q_proj", queries},
                                                  {"self_attn.k_proj", keys},
                                                  {"self_attn.v_proj", keys}},
                                                 config.attention_bias));
    out_ = register_module(
        "out", weights.linear(queries, {{"self_attn.o_proj", width}}, config.attention_bias));
    gate_up_ = register_module(
        "gate_up",
        weights.linear(width, {{"mlp.gate_proj", inner}, {"mlp.up_proj", inner}}, config.mlp_bias));
    down_ =
        register_module("down", weights.linear(inner, {{"mlp.down_proj", width}}, config.mlp_bias));
    keys_ = register_buffer("keys", limpid::zeros({key_heads_, capacity, config.head_width}));
    values_ = register_buffer("values", limpid::zeros_like(keys_));
  }

  // Adds to `x`, which is [tokens, width].
  void forward(const Tensor& x, const Place& place) const {
    x.add_(attend(rms_norm(x, {x.size(1)}, attention_norm_, epsilon_), place));
    const Tensor both = gate_up_(rms_norm(x, {x.size(1)}, mlp_norm_, epsilon_));
    const int64_t inner = both.size(1) / 2;
    x.add_(down_(silu(both.slice(1, 0, inner)).mul_(both.slice(1, inner))));
  }

 private:
  Tensor attend(const Tensor& x, const Place& place) const {
    const int64_t count = x.size(0), rotated = heads_ + key_heads_;
    const Tensor qkv = qkv_(x).view({count, rotated + key_heads_, -1});
    const Tensor qk = place.rotate(qkv.slice(1, 0, rotated)).transpose(0, 1);
    const Tensor keys = keys_.slice(1, 0, place.end), values = values_.slice(1, 0, place.end);
    keys.slice(1, place.start).copy_(qk.slice(0, heads_));
    values.slice(1, place.start).copy_(qkv.slice(1, rotated).transpose(0, 1));
    const Tensor mixed = scaled_dot_product_attention(
        qk.slice(0, 0, heads_), keys, values, place.visible, /*dropout_p=*/0,
        /*is_causal=*/place.start == 0, /*scale=*/{}, /*enable_gqa=*/true);
    return out_(mixed.transpose(0, 1).reshape({count, -1}));
  }

  int64_t heads_, key_heads_;
  double epsilon_;
  Tensor attention_norm_, mlp_norm_, keys_, values_;
  nn::Linear qkv_ = nullptr, out_ = nullptr, gate_up_ = nullptr, down_ = nullptr;
};

Model::Model(const Config& config, const limpid::Safetensors& checkpoint, int64_t capacity,
             int bits)
    : epsilon_(config.epsilon) {
  // Each part is quantized as it comes, so that the model need never fit in memory as float32.
  const auto add = [&](const std::string& name, const auto& part, int part_bits) {
    if (bits != 32) quantize(*part, {.bits = part_bits});
    return register_module(name, part);
  };
  const Weights all{checkpoint, ""};
  const Tensor words = all.at("model.embed_tokens.weight", {config.vocabulary, config.width});
  embedding_ = add("embedding", nn::Embedding::from_pretrained(words), 8);
  for (int64_t i = 0; i < config.layers; ++i) {
    const Weights own{checkpoint, fmt::format("model.layers.{}.", i)};
    blocks_.push_back(add(std::to_string(i), std::make_shared<Block>(config, own, capacity), bits));
  }
  norm_ = register_parameter("norm", all.at("model.norm.weight", {config.width}), false);
  if (!config.tied)
    head_ = add("head", all.linear(config.width, {{"lm_head", config.vocabulary}}, false), 8);
  rotations_ = register_buffer("rotations", rotations(config, capacity));
}

Tensor Model::forward(const Tensor& tokens, int64_t position) const {
  return logits(read(tokens, position));
}

Tensor Model::extend(const Tensor& tokens, int64_t position) const {
  return logits(read(tokens, position).slice(0, -1))[0];
}

Tensor Model::read(const Tensor& tokens, int64_t position) const {
  const int64_t count = tokens.size(0), end = position + count;
  if (position < 0 || count == 0 || end > capacity()) {
    throw std::runtime_error(fmt::format("expected tokens within a context of {}, got {} at {}",
                                         capacity(), count, position));
  }
  const Tensor turns = rotations_.slice(0, position, end);
  Place place{position, end, turns.select(1, 0), turns.select(1, 1)};
  if (position > 0 && count > 1)
    place.visible =
        limpid::ones({count, end}, tokens.options().dtype(limpid::kBool)).tril(position);
  const Tensor x = embedding_(tokens);
  for (const auto& block : blocks_) block->forward(x, place);
  return x;
}

Tensor Model::logits(const Tensor& x) const {
  const Tensor normal = rms_norm(x, {x.size(1)}, norm_, epsilon_);
  return head_ ? head_(normal) : embedding_->as_linear(normal);
}

}  // namespace chat
