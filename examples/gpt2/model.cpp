#include <gpt2/model.h>

namespace gpt2 {
namespace {

std::string block_name(int64_t block) { return "h." + std::to_string(block); }

}  // namespace

std::map<std::string, limpid::Dims> Config::weight_sizes() const {
  std::map<std::string, limpid::Dims> sizes{{"wte.weight", {vocabulary, width}},
                                            {"wpe.weight", {positions, width}}};
  const auto add_layer = [&](const std::string& name, const limpid::Dims& weight) {
    sizes[name + ".weight"] = weight;
    sizes[name + ".bias"] = {weight.back()};
  };
  for (int64_t i = 0; i < layers; ++i) {
    const std::string block = block_name(i);
    add_layer(block + ".ln_1", {width});
    add_layer(block + ".attn.c_attn", {width, 3 * width});
    add_layer(block + ".attn.c_proj", {width, width});
    add_layer(block + ".ln_2", {width});
    add_layer(block + ".mlp.c_fc", {width, inner_width});
    add_layer(block + ".mlp.c_proj", {inner_width, width});
  }
  add_layer("ln_f", {width});
  return sizes;
}

Model::Model(const Config& config, NamedTensors weights, int64_t capacity, limpid::Device device,
             int bits)
    : config_(config), weights_(std::move(weights)), capacity_(capacity), device_(device) {
  if (bits != 32) {
    const auto take = [&](const std::string& layer) {
      return weights_.extract(layer + ".weight").mapped();
    };
    quantized_["wte"] = quantize(take("wte"), 8).to(device);
    for (int64_t i = 0; i < config.layers; ++i) {
      for (const char* part : {".attn.c_attn", ".attn.c_proj", ".mlp.c_fc", ".mlp.c_proj"}) {
        const std::string layer = block_name(i) + part;
        quantized_[layer] = quantize(take(layer).t(), bits).to(device);
      }
    }
  }
  for (auto& [name, weight] : weights_) weight = weight.to(device);
  for (int64_t i = 0; i < config.layers; ++i) {
    for (const char* cache : {".attn.keys", ".attn.values"}) {
      caches_[block_name(i) + cache] =
          limpid::zeros({config.heads, capacity, config.width / config.heads}, device);
    }
  }
}

Tensor Model::prompt(const Tensor& tokens) const {
  return logits(forward(tokens, limpid::arange(tokens.size(0), device_), {})[-1]);
}

Tensor Model::score(const Tensor& tokens) const {
  return logits(forward(tokens, limpid::arange(tokens.size(0), device_), {}));
}

Tensor Model::decode(const Tensor& token, const Tensor& position) const {
  const Tensor visible = (limpid::arange(capacity_, device_) <= position).unsqueeze(0);
  return logits(forward(token, position, visible)[-1]);
}

Tensor Model::extend(const Tensor& tokens, int64_t position) const {
  const int64_t end = position + tokens.size(0);
  const Tensor positions = limpid::arange(position, end, device_);
  const Tensor visible =
      limpid::arange(std::min(end, capacity_), device_) <= positions.unsqueeze(1);
  return logits(forward(tokens, positions, visible)[-1]);
}

Tensor Model::forward(const Tensor& tokens, const Tensor& positions, const Tensor& visible) const {
  const Tensor words = quantized_.empty() ? embedding(weights_.at("wte.weight"), tokens)
                                          : quantized_embedding(quantized_.at("wte"), tokens);
  const Tensor x = words + embedding(weights_.at("wpe.weight"), positions);
  for (int64_t i = 0; i < config_.layers; ++i) {
    const std::string block = block_name(i);
    x.add_(attend(block + ".attn", normalize(block + ".ln_1", x), positions, visible));
    const Tensor inner = project(block + ".mlp.c_fc", normalize(block + ".ln_2", x));
    x.add_(project(block + ".mlp.c_proj", inner.gelu_("tanh")));
  }
  return x;
}

Tensor Model::logits(const Tensor& x) const {
  const Tensor normal = normalize("ln_f", x);
  if (!quantized_.empty()) return quantized_linear(normal, quantized_.at("wte"));
  const Tensor& words = weights_.at("wte.weight");
  return x.dim() == 1 ? words.mv(normal) : linear(normal, words);
}

Tensor Model::attend(const std::string& layer, const Tensor& x, const Tensor& positions,
                     const Tensor& visible) const {
  const int64_t count = x.size(0);
  const Tensor projected =
      project(layer + ".c_attn", x).view({count, 3, config_.heads, -1}).permute({1, 2, 0, 3});
  const Tensor query = projected[0], key = projected[1], value = projected[2];

  const Tensor& keys = caches_.at(layer + ".keys").index_copy_(1, positions, key);
  const Tensor& values = caches_.at(layer + ".values").index_copy_(1, positions, value);

  const auto in_use = [&](const Tensor& cache) { return cache.slice(1, 0, visible.size(1)); };
  const Tensor mixed =
      visible.defined()
          ? scaled_dot_product_attention(query, in_use(keys), in_use(values), visible)
          : scaled_dot_product_attention(query, key, value, {}, 0, /*is_causal=*/true);
  return project(layer + ".c_proj", mixed.transpose(0, 1).reshape({count, config_.width}));
}

Tensor Model::project(const std::string& layer, const Tensor& x) const {
  const Tensor& bias = weights_.at(layer + ".bias");
  if (!quantized_.empty()) return quantized_linear(x, quantized_.at(layer), bias);
  return addmm(bias, x, weights_.at(layer + ".weight"));
}

Tensor Model::normalize(const std::string& layer, const Tensor& x) const {
  return layer_norm(x, {config_.width}, weights_.at(layer + ".weight"),
                    weights_.at(layer + ".bias"), config_.epsilon);
}

}  // namespace gpt2
