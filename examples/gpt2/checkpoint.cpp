// Reads a model's folder as Hugging Face's transformers writes it.
#include <gpt2/model.h>

#include <common/text_files.h>

namespace gpt2 {

Config Config::read(const std::filesystem::path& file) {
  return examples::read_json(file, [](const nlohmann::json& json) {
    const auto given = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
    const auto size = [&](const char* key) {
      if (given(key) && json[key].is_number_integer() && json[key] > 0 && json[key] < 1 << 20) {
        return json[key].get<int64_t>();
      }
      throw std::runtime_error(fmt::format("expected a GPT-2 config with a size as {}", key));
    };
    const nlohmann::json standard{{"model_type", "gpt2"},
                                  {"activation_function", "gelu_new"},
                                  {"scale_attn_weights", true},
                                  {"scale_attn_by_inverse_layer_idx", false},
                                  {"tie_word_embeddings", true}};
    for (const auto& item : standard.items()) {
      const nlohmann::json value = json.value(item.key(), item.value());
      if (value == item.value()) continue;
      throw std::runtime_error(fmt::format("expected {} to be {}, got {}", item.key(),
                                           item.value().dump(), value.dump()));
    }
    const Config config{.layers = size("n_layer"),
                        .heads = size("n_head"),
                        .width = size("n_embd"),
                        .inner_width = given("n_inner") ? size("n_inner") : 4 * size("n_embd"),
                        .positions = size("n_positions"),
                        .vocabulary = size("vocab_size"),
                        .epsilon = json.value("layer_norm_epsilon", 1e-5),
                        .end_token = given("eos_token_id") ? json["eos_token_id"].get<int>() : -1};
    if (config.width % config.heads != 0) {
      throw std::runtime_error("expected n_head to divide n_embd");
    }
    return config;
  });
}

NamedTensors load_weights(const std::filesystem::path& folder, const Config& config) {
  const limpid::Safetensors checkpoint = limpid::load_safetensors(folder);
  // A model that was saved with its head has the rest under this prefix.
  const char* prefix = checkpoint.tensors.contains("transformer.wte.weight") ? "transformer." : "";
  NamedTensors weights;
  for (const auto& [name, sizes] : config.weight_sizes()) {
    weights[name] =
        examples::tensor_of_sizes(checkpoint, prefix + name, sizes).to(limpid::kFloat32);
  }
  return weights;
}

}  // namespace gpt2
