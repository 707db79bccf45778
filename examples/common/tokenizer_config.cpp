#include <common/tokenizer_config.h>

#include <common/text_files.h>

namespace examples {
namespace {

using nlohmann::json;

// `token` is a string, or an object that has one as its content.
std::string content_of(const json& token) {
  return token.is_string() ? token : token.at("content");
}

void add_special(TokenizerConfig& config, const json& token, int64_t id) {
  const std::string content = content_of(token);
  if (content.empty()) return;
  config.special[content] = id;
  config.ordinary.erase(content);
  if (token.is_object() && !token.value("special", true)) config.ordinary.insert(content);
  for (const char* rule : {"lstrip", "rstrip", "single_word"}) {
    if (token.is_object() && token.value(rule, false)) config.unsupported.insert(content);
  }
}

int64_t id_of(const TokenizerConfig& config, const json& token) {
  const std::string content = content_of(token);
  if (config.special.contains(content)) return config.special.at(content);
  if (config.vocabulary.contains(content)) return config.vocabulary.at(content);
  throw std::runtime_error("expected an id for the special token " + content);
}

void read_post_processor(TokenizerConfig& config, const json& step) {
  const json type = choice(step, "type", {"ByteLevel", "Sequence", "TemplateProcessing"});
  if (type == "Sequence") {
    for (const json& each : step.at("processors")) read_post_processor(config, each);
  } else if (type == "TemplateProcessing") {
    std::vector<int64_t>* side = &config.prefix;
    for (const json& piece : step.at("single")) {
      if (piece.contains("Sequence")) {
        side = &config.suffix;
      } else {
        const std::string name = piece.at("SpecialToken").at("id");
        for (const json& id : step.at("special_tokens").at(name).at("ids")) side->push_back(id);
      }
    }
  }
}

// Any steps that set digits apart, and then GPT-2's own.
void read_pre_tokenizer(TokenizerConfig& config, const json& splitter) {
  const bool several = choice(splitter, "type", {"ByteLevel", "Sequence"}) == "Sequence";
  const json steps = several ? splitter.at("pretokenizers") : json::array({splitter});
  if (splitter.is_null() || steps.empty())
    throw std::runtime_error("expected a pre_tokenizer of type ByteLevel");
  for (std::size_t i = 0; i + 1 < steps.size(); ++i) {
    choice(steps[i], "type", {"Digits"});
    const bool singly = choice(steps[i], "individual_digits", {false, true});
    config.cuts.emplace_back(singly ? R"(\p{N}|\P{N}+)" : R"(\p{N}+|\P{N}+)");
  }
  choice(steps.back(), "type", {"ByteLevel"});
  choice(steps.back(), "use_regex", {true});
  config.add_prefix_space = choice(steps.back(), "add_prefix_space", {false, true});
}

void read_tokenizer_json(TokenizerConfig& config, const json& file) {
  const json& model = file.at("model");
  choice(file, "normalizer", {nullptr});
  read_pre_tokenizer(config, file.value("pre_tokenizer", json::object()));
  choice(file.value("decoder", json()), "type", {"ByteLevel"});
  choice(model, "type", {"BPE"});
  choice(model, "dropout", {0});
  choice(model, "ignore_merges", {false});
  choice(model, "continuing_subword_prefix", {""});
  choice(model, "end_of_word_suffix", {""});

  model.at("vocab").get_to(config.vocabulary);
  for (const json& merge : model.at("merges")) {
    config.merges.push_back(merge.is_string()
                                ? content_of(merge)
                                : content_of(merge.at(0)) + ' ' + content_of(merge.at(1)));
  }
  for (const json& token : file.value("added_tokens", json()))
    add_special(config, token, token.at("id"));
  read_post_processor(config, file.value("post_processor", json()));
}

// A token that a setting names is special, if the model has it.
void read_named_tokens(TokenizerConfig& config, const json& settings) {
  json tokens = settings.value("additional_special_tokens", json());
  for (const std::string role : {"bos", "eos", "unk", "pad", "sep", "cls", "mask"}) {
    if (const json token = settings.value(role + "_token", json()); !token.is_null()) {
      tokens.push_back(token);
    }
  }
  for (const json& token : tokens) {
    const std::string content = content_of(token);
    if (config.vocabulary.contains(content)) add_special(config, token, id_of(config, token));
  }
}

// As in transformers, these win over tokenizer.json.
void read_settings(TokenizerConfig& config, const json& settings) {
  choice(settings, "do_lower_case", {false});
  choice(settings, "split_special_tokens", {false});
  const json added = settings.value("added_tokens_decoder", json::object());
  for (const auto& item : added.items()) add_special(config, item.value(), std::stoll(item.key()));
  read_named_tokens(config, settings);
  const bool space = config.add_prefix_space;
  config.add_prefix_space = choice(settings, "add_prefix_space", {space, !space});
  if (choice(settings, "add_bos_token", {false, true})) {
    config.prefix = {id_of(config, settings.value("bos_token", json("<|endoftext|>")))};
  }
  if (choice(settings, "add_eos_token", {false, true})) {
    config.suffix = {id_of(config, settings.value("eos_token", json("<|endoftext|>")))};
  }
}

}  // namespace

TokenizerConfig TokenizerConfig::read(const std::filesystem::path& folder) {
  TokenizerConfig config;
  const auto read_any = [&](const char* name, const std::function<void(const json&)>& interpret) {
    if (exists(folder / name)) read_json(folder / name, interpret);
  };
  const bool self_contained = exists(folder / "tokenizer.json");
  read_any("tokenizer.json", [&](const json& file) { read_tokenizer_json(config, file); });
  if (!self_contained) {
    read_json(folder / "vocab.json", [&](const json& file) { file.get_to(config.vocabulary); });
    config.merges = read_lines(folder / "merges.txt");
    if (!config.merges.empty() && config.merges[0].starts_with("#version")) {
      config.merges.erase(config.merges.begin());
    }
    read_named_tokens(config, {{"eos_token", "<|endoftext|>"}});
  }
  read_any("added_tokens.json", [&](const json& file) {
    for (const auto& item : file.items()) add_special(config, item.key(), item.value());
  });
  read_any("special_tokens_map.json", [&](const json& file) { read_named_tokens(config, file); });
  read_any("tokenizer_config.json", [&](const json& file) {
    // Without tokenizer.json, only the class says how text is split.
    if (!self_contained) choice(file, "tokenizer_class", {"GPT2Tokenizer", "GPT2TokenizerFast"});
    read_settings(config, file);
  });
  return config;
}

}  // namespace examples
