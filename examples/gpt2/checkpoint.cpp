// Reads a model's folder as Hugging Face's transformers writes it.
#include <gpt2/model.h>

#include <common/text_files.h>

namespace gpt2 {

Config Config::read(const std::filesystem::path& file) {
  Config result = examples::read_json(file, [](const nlohmann::json& json) {
    const auto given = [&](const char* key) { return json.contains(key) && !json[key].is_null(); };
    const auto size = [&](const char* key) { return examples::size_of(json, key); };
    examples::choice(json, "model_type", {"gpt2"});
    // Three names for GELU's approximation by tanh.
    examples::choice(json, "activation_function", {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"});
    examples::choice(json, "scale_attn_weights", {true});
    examples::choice(json, "scale_attn_by_inverse_layer_idx", {false});
    examples::choice(json, "tie_word_embeddings", {true});
    examples::choice(json, "quantization_config", {nullptr});
    examples::choice(json, "auto_map", {nullptr});  // The model brings code of its own.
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
  if (const auto beside = file.parent_path() / "generation_config.json"; exists(beside)) {
    examples::read_json(beside, [&](const nlohmann::json& json) {
      const nlohmann::json end = json.value("eos_token_id", nlohmann::json());
      if (end.size() > 1) throw std::runtime_error("expected one eos_token_id, got " + end.dump());
      if (!end.empty()) result.end_token = end.front();
    });
  }
  return result;
}

NamedTensors load_weights(const std::filesystem::path& folder, const Config& config) {
  const limpid::Safetensors checkpoint = limpid::load_safetensors(folder);
  // A model that was saved with its head has the rest under this prefix.
  const char* prefix = checkpoint.tensors.contains("transformer.wte.weight") ? "transformer." : "";
  NamedTensors weights;
  for (const auto& [name, sizes] : config.weight_sizes()) {
    weights[name] = examples::weight_of_sizes(checkpoint, prefix + name, sizes);
  }
  return weights;
}

}  // namespace gpt2
