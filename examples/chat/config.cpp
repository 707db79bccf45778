#include <chat/config.h>

#include <common/text_files.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numbers>
#include <string_view>

namespace chat {
namespace {

using examples::choice;
using examples::size_of;
using nlohmann::json;

double positive(const json& settings, const char* key, const json& absent = {}) {
  const json value = settings.value(key, absent);
  if (value.is_number() && value > 0) return value;
  throw std::runtime_error(
      fmt::format("expected a positive number as {}, got {}", key, value.dump()));
}

// transformers 5 has all of rope's settings in rope_parameters. Before, they were in rope_scaling
// and at the top, and rope_type was once called type.
json rope_settings(const json& file) {
  json rope = file;
  for (const char* key : {"rope_parameters", "rope_scaling"}) {
    if (!file.value(key, json()).is_null()) rope.update(file[key]);
  }
  if (!rope.contains("rope_type")) rope["rope_type"] = rope.value("type", json());
  return rope;
}

std::vector<double> frequencies_of(const json& rope, int64_t head_width) {
  choice(rope, "rope_interleaved", {false});
  choice(rope, "partial_rotary_factor", {1});
  const json type = choice(rope, "rope_type", {"default", "linear", "llama3"});
  const double theta = positive(rope, "rope_theta", 10'000);
  const double factor = type == "default" ? 1 : positive(rope, "factor");
  std::vector<double> frequencies;
  for (int64_t i = 0; i < head_width; i += 2) {
    const double frequency = std::pow(theta, -static_cast<double>(i) / head_width);
    double unscaled = 0;
    if (type == "llama3") {  // The pairs that made many full turns in training keep their speed.
      const double length = positive(rope, "original_max_position_embeddings");
      const double few = positive(rope, "low_freq_factor"),
                   many = positive(rope, "high_freq_factor");
      if (few >= many) throw std::runtime_error("expected high_freq_factor above low_freq_factor");
      const double turns = length * frequency / (2 * std::numbers::pi);
      unscaled = std::clamp((turns - few) / (many - few), 0.0, 1.0);
    }
    frequencies.push_back(std::lerp(frequency / factor, frequency, unscaled));
  }
  return frequencies;
}

// There may be none, one, or a list.
void add_end_tokens(Config& config, const json& file) {
  for (const json& token : file.value("eos_token_id", json())) config.end_tokens.push_back(token);
}

Config read_network(const json& file) {
  choice(file, "model_type", {"llama"});
  choice(file, "hidden_act", {"silu"});
  choice(file, "quantization_config", {nullptr});
  choice(file, "auto_map", {nullptr});  // The model brings code of its own.
  const int64_t width = size_of(file, "hidden_size"), heads = size_of(file, "num_attention_heads");
  Config config{.layers = size_of(file, "num_hidden_layers"),
                .width = width,
                .inner_width = size_of(file, "intermediate_size"),
                .positions = size_of(file, "max_position_embeddings", 2048),
                .vocabulary = size_of(file, "vocab_size"),
                .heads = heads,
                .key_heads = size_of(file, "num_key_value_heads", heads),
                .head_width = size_of(file, "head_dim", width / heads),
                .epsilon = positive(file, "rms_norm_eps", 1e-6),
                .tied = choice(file, "tie_word_embeddings", {false, true}),
                .attention_bias = choice(file, "attention_bias", {false, true}),
                .mlp_bias = choice(file, "mlp_bias", {false, true})};
  if (heads % config.key_heads != 0)
    throw std::runtime_error("expected num_key_value_heads to divide num_attention_heads");
  if (config.head_width % 2 != 0) throw std::runtime_error("expected an even head_dim");
  config.frequencies = frequencies_of(rope_settings(file), config.head_width);
  add_end_tokens(config, file);
  return config;
}

// One spelling for Jinja templates that differ only in the spaces within their tags, in how they
// write a newline, and in where their strings are split: {{ 'a' + 'b' }} becomes {{'ab'}}.
std::string compact(std::string_view source) {
  std::string text;
  int depth = 0;
  bool quoted = false;
  for (const char c : source.substr(0, source.size() - source.ends_with('\n'))) {
    if (c == '\'') quoted = !quoted;
    if (!quoted) depth += (c == '{') - (c == '}');
    if (quoted || depth == 0 || c != ' ') text += c;
    if (quoted && text.ends_with("\\n")) text.replace(text.size() - 2, 2, "\n");
    if (quoted && text.ends_with("'+'")) text.erase(text.size() - 3);
  }
  return text;
}

std::optional<std::string> default_system_prompt(const std::string& source) {
  const std::string text = compact(source);
  std::string_view rest = text;
  const auto skip = [&](std::string_view part) {
    const bool found = rest.starts_with(part);
    if (found) rest.remove_prefix(part.size());
    return found;
  };
  skip(
      compact("{% if not add_generation_prompt is defined %}"
              "{% set add_generation_prompt = false %}{% endif %}"));
  bool known = skip(compact("{% for message in messages %}"));
  std::optional<std::string> prompt;
  if (skip(compact("{% if loop.first and messages[0]['role'] != 'system' %}"))) {
    known = known && skip("{{'<|im_start|>system\n");
    prompt = rest.substr(0, rest.find_first_of("<'\\"));
    known = known && skip(*prompt + "<|im_end|>\n'}}{%endif%}");
  }
  known = known &&
          skip(compact(
              "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
              "{% endfor %}"
              "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"));
  if (known && rest.empty()) return prompt;
  throw std::runtime_error(
      "expected a chat template that writes plain ChatML, as SmolLM2's does; others are not "
      "supported");
}

}  // namespace

Config Config::read(const std::filesystem::path& folder) {
  Config config = examples::read_json(folder / "config.json", read_network);
  if (const auto beside = folder / "generation_config.json"; exists(beside))
    examples::read_json(beside, [&](const json& file) { add_end_tokens(config, file); });
  return config;
}

std::optional<std::string> read_chat_template(const std::filesystem::path& folder) {
  if (const auto own_file = folder / "chat_template.jinja"; exists(own_file)) {
    std::ifstream file = examples::open_file(own_file);
    return default_system_prompt({std::istreambuf_iterator<char>(file), {}});
  }
  return examples::read_json(folder / "tokenizer_config.json", [](const json& file) {
    if (const json source = file.value("chat_template", json()); source.is_string())
      return default_system_prompt(source);
    throw std::runtime_error("expected one chat_template, as a model that is tuned for chat has");
  });
}

}  // namespace chat
