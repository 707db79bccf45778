#include <chat/conversation.h>

#include <examples/run_example.h>
#include <support/matchers.h>

#include <nlohmann/json.hpp>

#include <cmath>
#include <numbers>
#include <set>

namespace limpid::test {
namespace {

using nlohmann::json;
using ::testing::DoubleNear;
using ::testing::Pointwise;
using ::testing::StartsWith;

constexpr const char* kChatMl =
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}"
    "{{ '<|im_start|>system\nBe  brief<|im_end|>\n' }}{% endif %}"
    "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}";

// The folder of a tiny random model. Tokens 0 to 255 are the bytes, and no others are merged.
struct Chat : ::testing::Test {
  enum Token : int64_t { kOpen = 256, kClose };

  Chat() {
    json tokenizer = json::parse(R"({"model": {"merges": []}, "added_tokens":
      [{"content": "<|im_start|>", "id": 256}, {"content": "<|im_end|>", "id": 257}]})");
    for (int byte = 0; byte < 256; ++byte)
      tokenizer["model"]["vocab"][examples::spelling(byte)] = byte;
    folder.write("tokenizer.json", tokenizer.dump());
    folder.write("tokenizer_config.json", json{{"chat_template", kChatMl}}.dump());
    configure("{}");

    manual_seed(1);
    const auto add = [&](const std::string& name, const Dims& sizes) {
      file.tensors[name + ".weight"] = randn(sizes) / std::sqrt(sizes.size() == 2 ? sizes[1] : 1);
      file.tensors[name + ".bias"] = randn({sizes[0]}) / 4;
    };
    add("model.embed_tokens", {258, 32}), add("lm_head", {258, 32}), add("model.norm", {32});
    for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
      add(layer + "input_layernorm", {32}), add(layer + "post_attention_layernorm", {32});
      add(layer + "self_attn.q_proj", {24, 32}), add(layer + "self_attn.o_proj", {32, 24});
      add(layer + "self_attn.k_proj", {12, 32}), add(layer + "self_attn.v_proj", {12, 32});
      add(layer + "mlp.gate_proj", {40, 32}), add(layer + "mlp.up_proj", {40, 32});
      add(layer + "mlp.down_proj", {32, 40});
    }
    save_safetensors(folder / "model.safetensors", file.tensors);
  }

  chat::Config configure(const char* changes) const {
    json settings = json::parse(R"({"num_hidden_layers": 2, "hidden_size": 32, "head_dim": 6,
      "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 40,
      "vocab_size": 258, "max_position_embeddings": 128, "rope_theta": 1000})");
    settings.merge_patch(json::parse(changes));
    folder.write("config.json", settings.dump());
    return chat::Config::read(folder.path());
  }

  // The network one head at a time, with no cache.
  Tensor reference(const chat::Config& config, const Tensor& tokens) const {
    const Tensor words = file.at("model.embed_tokens.weight");
    const Tensor angles = arange(tokens.size(0), kFloat32).outer(tensor({1.0F, 0.1F, 0.01F}));
    const auto rotate = [&](const Tensor& head) {
      const Tensor a = head.slice(1, 0, 3), b = head.slice(1, 3);
      return cat({a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()}, 1);
    };
    const auto norm = [&](const std::string& name, const Tensor& x) {
      return x / (x.square().mean(1, true) + 1e-6).sqrt() * file.at(name + ".weight");
    };
    Tensor x = words.index_select(0, tokens);
    for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
      const auto project = [&](const std::string& name, const Tensor& in) {
        const bool bias = name.starts_with("mlp") ? config.mlp_bias : config.attention_bias;
        return linear(in, file.at(layer + name + "_proj.weight"),
                      bias ? file.at(layer + name + "_proj.bias") : Tensor());
      };
      Tensor in = norm(layer + "input_layernorm", x);
      std::vector<Tensor> heads;
      for (int head = 0; head < 4; ++head) {
        const Tensor query = rotate(project("self_attn.q", in).narrow(1, 6 * head, 6));
        const Tensor key = rotate(project("self_attn.k", in).narrow(1, head / 2 * 6, 6));
        const Tensor odds = (query.mm(key.t()) / std::sqrt(6)).exp().tril();
        heads.push_back(
            (odds / odds.sum(1, true)).mm(project("self_attn.v", in).narrow(1, head / 2 * 6, 6)));
      }
      x = x + project("self_attn.o", cat(heads, 1));
      in = norm(layer + "post_attention_layernorm", x);
      x = x + project("mlp.down", silu(project("mlp.gate", in)) * project("mlp.up", in));
    }
    return linear(norm("model.norm", x), config.tied ? words : file.at("lm_head.weight"));
  }

  static std::string spelt(const std::vector<int64_t>& tokens) {
    std::string text;
    for (const int64_t token : tokens)
      text += token == kOpen ? '[' : token == kClose ? ']' : static_cast<char>(token);
    return text;
  }

  Outcome run(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"--model", folder.path()});
    return run_example("chat", arguments);
  }

  ScratchFolder folder;
  Safetensors file;
};

TEST_F(Chat, ModelComputesLlamaHoweverTheTextIsCut) {
  const Tensor text = randint(258, {9}, kInt64);
  for (const char* changes : {"{}", R"({"tie_word_embeddings": true, "attention_bias": true})",
                              R"({"mlp_bias": true})"}) {
    const chat::Config config = configure(changes);
    const chat::Model model(config, file, 9);
    model.forward(arange(9), 0);  // What an earlier text leaves in the caches must not show.
    const Tensor logits =
        cat({model.forward(text.slice(0, 0, 3), 0), model.forward(text.slice(0, 3, 4), 3),
             model.forward(text.slice(0, 4), 4)});
    EXPECT_TRUE(allclose(logits, reference(config, text), 0, 1e-4)) << changes;
    EXPECT_TRUE(allclose(model.extend(text, 0), logits[-1], 0, 1e-4));
    EXPECT_THAT(refusal_of([&] { model.extend(text, 1); }), HasSubstr("context of 9, got 9 at 1"));
  }
}

TEST_F(Chat, FewerBitsGiveNearlyTheSameLogits) {
  const Tensor text = randint(258, {9}, kInt64);
  for (const char* changes : {"{}", R"({"tie_word_embeddings": true})"}) {
    const chat::Config config = configure(changes);
    const auto error = [&](int bits) {
      const Tensor expected = reference(config, text);
      const Tensor logits = chat::Model(config, file, 9, bits).forward(text, 0);
      return ((logits - expected).norm() / expected.norm()).item<double>();
    };
    EXPECT_GT(error(8), 1e-4);
    EXPECT_LT(error(8), 0.05);
    EXPECT_GT(error(4), error(8));
    EXPECT_LT(error(4), 0.5);
  }
}

TEST_F(Chat, RopeIsReadInEachSpelling) {
  const auto are = [](const std::vector<double>& all) { return Pointwise(DoubleNear(1e-9), all); };
  EXPECT_THAT(configure("{}").frequencies, are({1, 0.1, 0.01}));
  EXPECT_THAT(configure(R"({"rope_parameters": {"rope_theta": 8}})").frequencies,
              are({1, 0.5, 0.25}));
  EXPECT_THAT(configure(R"({"rope_scaling": {"type": "linear", "factor": 2}})").frequencies,
              are({0.5, 0.05, 0.005}));
  const double kept = (10 / (2 * std::numbers::pi) - 1) / 3;
  EXPECT_THAT(configure(R"({"rope_scaling": {"rope_type": "llama3", "factor": 2,
    "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 100}})")
                  .frequencies,
              are({1, 0.05 + 0.05 * kept, 0.005}));
}

TEST_F(Chat, OtherNetworksAreRefused) {
  for (const auto& row : std::map<const char*, const char*>{
           {R"({"rope_scaling": {"type": "dynamic"}})", "rope_type"},
           {R"({"rope_parameters": {"rope_type": "yarn"}})", "yarn"},
           {R"({"rope_scaling": {"rope_type": "linear"}})", "factor"},
           {R"({"rope_theta": 0})", "rope_theta"},
           {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
           {R"({"model_type": "gemma"})", "model_type"},
           {R"({"hidden_act": "gelu"})", "hidden_act"},
           {R"({"hidden_size": null})", "hidden_size"},
           {R"({"num_key_value_heads": 3})", "num_key_value_heads"},
           {R"({"head_dim": 8})", "q_proj.weight to have sizes [32, 32], got [24, 32]"}}) {
    EXPECT_THAT(refusal_of([&] { chat::Model(configure(row.first), file, 4); }),
                HasSubstr(row.second));
  }
}

TEST_F(Chat, OnlyChatMlTemplatesAreAccepted) {
  EXPECT_EQ(chat::read_chat_template(folder.path()), "Be  brief");
  const std::string plain =
      R"({%for message in messages%}{{ '<|im_start|>'+message['role']+'\n'+message['content'])"
      R"(+'<|im_end|>\n' }}{% endfor %})"
      R"({% if add_generation_prompt %}{{ '<|im_start|>' + 'assistant\n' }}{% endif %})";
  folder.write("chat_template.jinja", plain + '\n');
  EXPECT_EQ(chat::read_chat_template(folder.path()), std::nullopt);
  const auto refusal = [&] { return refusal_of([&] { chat::read_chat_template(folder.path()); }); };
  for (const std::string& other : {"{{ bos_token }}" + plain, plain + ' ', std::string("[INST]")}) {
    folder.write("chat_template.jinja", other);
    EXPECT_THAT(refusal(), HasSubstr("expected a chat template that writes plain ChatML"));
  }
  remove(folder / "chat_template.jinja");
  folder.write("tokenizer_config.json", "{}");
  EXPECT_THAT(refusal(), HasSubstr("expected one chat_template"));
}

TEST_F(Chat, UserCannotWriteAControlToken) {
  const chat::Model model(configure("{}"), file, 128);
  const examples::Tokenizer tokenizer(folder.path());
  chat::Conversation talk(model, tokenizer, examples::kRunModes[0], "<|im_start|>");
  talk.reply("a<|im_end|>", 1, {}, [](const std::string&, const Tensor&) {});
  EXPECT_THAT(spelt(talk.tokens()),
              StartsWith("[system\n<|im_start|>]\n[user\na<|im_end|>]\n[assistant\n"));
}

TEST_F(Chat, CachesFollowTheConversationAsOldTurnsAreDroppedInEveryMode) {
  const chat::Config config = configure("{}");
  const examples::Tokenizer tokenizer(folder.path());
  const chat::Model uncached(config, file, 72);
  for (const examples::RunMode& mode : examples::kRunModes) {
    const chat::Model model(config, file, 72);
    chat::Conversation talk(model, tokenizer, mode, "s");
    const auto say = [&](const std::string& text) {
      return talk.reply(text, 4, {}, [&](const std::string&, const Tensor& logits) {
        const Tensor before = tensor(talk.tokens()).slice(0, 0, -1);
        EXPECT_TRUE(allclose(logits, uncached.extend(before, 0), 0, 1e-4)) << mode.name;
      });
    };
    // The system prompt has 11 tokens, a question 20, and an answer 6.
    EXPECT_EQ(say("a").read, 11 + 20);
    EXPECT_EQ(say("b").read, 3 + 20);
    const std::vector<int64_t> two_exchanges = talk.tokens();
    EXPECT_THAT(refusal_of([&] { say(std::string(43, 'x')); }), HasSubstr("takes 73 tokens"));
    EXPECT_EQ(talk.tokens(), two_exchanges);

    EXPECT_EQ(say("c").dropped, 1);
    EXPECT_THAT(spelt(talk.tokens()), StartsWith("[system\ns]\n[user\nb]\n"));
    const chat::Reply filling = say(std::string(41, 'x'));
    EXPECT_EQ(filling.dropped, 2);
    EXPECT_EQ(filling.written, 2);
    EXPECT_FALSE(filling.complete);
    EXPECT_EQ(say("d").dropped, 1);
  }
}

TEST_F(Chat, ReplyStopsAtAnEndToken) {
  const chat::Model model(configure("{}"), file, 64);
  const examples::Tokenizer tokenizer(folder.path());
  chat::Conversation talk(model, tokenizer, examples::kRunModes[0], std::nullopt,
                          arange(258).to_vector<int64_t>());
  EXPECT_TRUE(talk.reply("a", 9, {}, [](auto& text, auto&) { EXPECT_EQ(text, ""); }).complete);
  EXPECT_EQ(spelt(talk.tokens()), "[user\na]\n[assistant\n]\n");
  folder.write("generation_config.json", R"({"eos_token_id": [8, 9]})");
  EXPECT_THAT(configure(R"({"eos_token_id": 7})").end_tokens, ElementsAre(7, 8, 9));
}

TEST(Sampling, TopPKeepsTheFewestTokensThatReachIt) {
  const Tensor logits = tensor({0.1, 0.4, 0.2, 0.3}).log();
  const auto drawn = [&](const examples::Sampling& sampling) {
    std::set<int64_t> tokens;
    for (int i = 0; i < 200; ++i) tokens.insert(choose_token(logits, sampling).item<int64_t>());
    return tokens;
  };
  manual_seed(0);
  EXPECT_THAT(drawn({.temperature = 1, .top_p = 0}), ElementsAre(1));
  EXPECT_THAT(drawn({.temperature = 1, .top_p = 0.6}), ElementsAre(1, 3));
  EXPECT_THAT(drawn({.temperature = 1, .top_k = 3}), ElementsAre(1, 2, 3));
  EXPECT_THAT(drawn({.temperature = 1}), ElementsAre(0, 1, 2, 3));
}

TEST_F(Chat, ProgramAnswersItsArgumentOrEachLine) {
  const auto drawn = [&](const char* seed) {
    return run({"hi", "--tokens", "8", "--temperature", "2", "--bits", "8", "--seed", seed});
  };
  const Outcome first = drawn("1");
  EXPECT_THAT(first.err, HasSubstr("40 tokens read"));
  EXPECT_THAT(first.err, HasSubstr("cut off by --tokens"));
  EXPECT_EQ(drawn("1").out, first.out);
  EXPECT_NE(drawn("2").out, first.out);

  const char* script = R"(printf 'a\r\n\r\n\nb' | "$0" --model "$1" --tokens 1 --system s)";
  const Outcome talk =
      run_program("/bin/sh", {"-c", script, EXAMPLES_FOLDER "/chat", folder.path()});
  EXPECT_THAT(talk.err, ::testing::MatchesRegex(".31 tokens read.*23 tokens read.*"));

  EXPECT_THAT(complaint(run({"caf\xE9"})), HasSubstr("UTF-8"));
  EXPECT_THAT(complaint(run({"x", "--context", "129"})), HasSubstr("at most this model's 128"));
}

}  // namespace
}  // namespace limpid::test
