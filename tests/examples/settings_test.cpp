// What a model's folder or an image says is honoured, or refused with the setting's name.
#include <common/tokenizer.h>
#include <gpt2/model.h>
#include <resnet/config.h>
#include <resnet/network.h>

#include <examples/run_example.h>
#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <fmt/core.h>
#include <stb_image_write.h>
#include <zlib.h>
#include <nlohmann/json.hpp>

namespace limpid::test {
namespace {

using namespace std::string_literals;
using nlohmann::json;

json patched(json file, const char* changes) {
  file.merge_patch(json::parse(changes));
  return file;
}

// Tokens 0 to 255 are the bytes.
struct TokenizerSettings : ::testing::Test {
  enum Token : int64_t { kHe = 256, kSpaceHe, kEnd, kPad };

  TokenizerSettings() {
    for (int byte = 0; byte < 256; ++byte) vocabulary[examples::spelling(byte)] = byte;
    folder.write("vocab.json", vocabulary.dump());
    folder.write("merges.txt", "#version: 0.2\nh e\nĠ he\n");
  }
  void write_tokenizer_json(const char* changes) const {
    json file = json::parse(R"({"model": {"merges": ["h e", "Ġ he"]},
                                "added_tokens": [{"content": "<|endoftext|>", "id": 258}]})");
    file["model"]["vocab"] = vocabulary;
    folder.write("tokenizer.json", patched(file, changes).dump());
  }
  std::vector<int64_t> encode(const char* text) const {
    return examples::Tokenizer(folder.path()).encode(text);
  }
  std::string refusal(const char* text = "he") const {
    return refusal_of([&] { encode(text); });
  }

  ScratchFolder folder;
  json vocabulary{{"he", kHe}, {"Ġhe", kSpaceHe}, {"<|endoftext|>", kEnd}, {"<pad>", kPad}};
};

TEST_F(TokenizerSettings, PrefixSpaceGoesBeforeEachTextThatHasNone) {
  write_tokenizer_json(R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}})");
  EXPECT_THAT(encode("he<|endoftext|>he"), ElementsAre(kSpaceHe, kEnd, kSpaceHe));
  EXPECT_THAT(encode(" he"), ElementsAre(kSpaceHe));
  folder.write("tokenizer_config.json", R"({"add_prefix_space": false})");
  EXPECT_THAT(encode("he"), ElementsAre(kHe));
  remove(folder / "tokenizer.json");
  folder.write("tokenizer_config.json", R"({"add_prefix_space": true})");
  EXPECT_THAT(encode("he"), ElementsAre(kSpaceHe));
}

TEST_F(TokenizerSettings, TokensGoAroundTheText) {
  folder.write("tokenizer_config.json", R"({"add_bos_token": true})");
  EXPECT_THAT(encode("he"), ElementsAre(kEnd, kHe));
  remove(folder / "tokenizer_config.json");
  write_tokenizer_json(R"({"post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "a"}}, {"Sequence": {}}, {"SpecialToken": {"id": "b"}}],
    "special_tokens": {"a": {"ids": [259]}, "b": {"ids": [258]}}}})");
  EXPECT_THAT(encode("he"), ElementsAre(kPad, kHe, kEnd));
}

TEST_F(TokenizerSettings, AddedTokensComeFromEachFile) {
  folder.write("added_tokens.json", R"({"[A]": 260})");
  folder.write("special_tokens_map.json", R"({"pad_token": {"content": "<pad>"}})");
  folder.write("tokenizer_config.json", R"({"added_tokens_decoder":
    {"261": {"content": "[B]"}, "262": {"content": "[C]", "lstrip": true}}})");
  EXPECT_THAT(encode("[A]he<pad>[B]"), ElementsAre(260, kHe, kPad, 261));
  EXPECT_THAT(refusal("he [C]"), HasSubstr("cannot encode [C]: its lstrip"));
}

TEST_F(TokenizerSettings, PlainTextHasOnlyTheAddedTokensThatAreNotSpecial) {
  write_tokenizer_json(R"({"added_tokens": [{"content": "<s>", "id": 260, "special": true},
                                            {"content": "<t>", "id": 261, "special": false}]})");
  const examples::Tokenizer tokenizer(folder.path());
  EXPECT_THAT(tokenizer.encode("<s><t>"), ElementsAre(260, 261));
  EXPECT_THAT(tokenizer.encode_text("<s><t>"), ElementsAre('<', 's', '>', 261));
  EXPECT_EQ(tokenizer.control_token("<s>"), 260);
  EXPECT_THAT(refusal_of([&] { tokenizer.control_token("<t>"); }), HasSubstr("special token <t>"));
}

TEST_F(TokenizerSettings, DigitsAreSetApart) {
  vocabulary.update({{"12", 260}, {"Ġ12", 261}});
  json changes = json::parse(R"({"model": {"merges": ["h e", "Ġ he", "1 2", "Ġ 12"]}})");
  const auto encoded = [&] {
    write_tokenizer_json(changes.dump().c_str());
    return encode(" he 12");
  };
  EXPECT_THAT(encoded(), ElementsAre(kSpaceHe, 261));
  changes["pre_tokenizer"] = json::parse(
      R"({"type": "Sequence", "pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]})");
  EXPECT_THAT(encoded(), ElementsAre(kSpaceHe, ' ', 260));
  changes["pre_tokenizer"]["pretokenizers"][0]["individual_digits"] = true;
  EXPECT_THAT(encoded(), ElementsAre(kSpaceHe, ' ', '1', '2'));
  changes["pre_tokenizer"]["pretokenizers"][0]["type"] = "Split";
  EXPECT_THAT(refusal_of(encoded), HasSubstr("Split"));
}

TEST_F(TokenizerSettings, ByteWithoutATokenIsRefused) {
  vocabulary.erase(examples::spelling(4));
  write_tokenizer_json("{}");
  EXPECT_THAT(encode("he"), ElementsAre(kHe));
  EXPECT_THAT(refusal("he\4"), HasSubstr("no token for the byte 0x04"));
}

TEST_F(TokenizerSettings, MissingMergesAreRefused) {
  for (const char* merges : {"", "#version: 0.2\n", "h e\n"}) {
    folder.write("merges.txt", merges);
    EXPECT_THAT(refusal(), HasSubstr("the list of merges is incomplete"));
  }
}

TEST_F(TokenizerSettings, OtherKindsOfTokenizerAreRefused) {
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})");
  EXPECT_THAT(refusal(), HasSubstr("tokenizer_config.json: expected tokenizer_class"));
  for (const auto& [changes, word] : std::map<const char*, const char*>{
           {R"({"normalizer": {"type": "Lowercase"}})", "normalizer"},
           {R"({"pre_tokenizer": {"type": "Metaspace"}})", "Metaspace"},
           {R"({"pre_tokenizer": {"use_regex": false}})", "use_regex"},
           {R"({"post_processor": {"type": "BertProcessing"}})", "BertProcessing"},
           {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
           {R"({"model": {"ignore_merges": true}})", "ignore_merges"}}) {
    write_tokenizer_json(changes);
    EXPECT_THAT(refusal(), HasSubstr(word));
  }
}

struct Orientation : ::testing::Test {
  static std::string big_endian(std::size_t number) {
    std::string bytes;
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(number >> shift);
    return bytes;
  }
  // EXIF data with one entry.
  static std::string exif(int orientation) {
    return "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0"s + static_cast<char>(orientation) +
           std::string(6, '\0');
  }
  // Reads a PNG whose rows are 1 2 3 and 4 5 6, with a further chunk after the pixels.
  Tensor read_with(const std::string& type, const std::string& data) const {
    stbi_write_png((folder / "a.png").c_str(), 3, 2, 1, "\1\2\3\4\5\6", 0);
    const std::string png = folder.read("a.png"), body = type + data;
    const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
    const std::string chunk = big_endian(data.size()) + body + big_endian(checksum);
    return resnet::read_image(
        folder.write("b.png", std::string(png).insert(png.size() - 12, chunk)))[0];
  }

  ScratchFolder folder;
};

TEST_F(Orientation, PngIsTurnedUprightInEachOfTheEightWays) {
  const std::vector<int64_t> upright[]{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                       {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                       {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const Tensor image = read_with("eXIf", exif(orientation));
    EXPECT_EQ(image.size(0), orientation > 4 ? 3 : 2);
    EXPECT_EQ(image.to_vector<int64_t>(), upright[orientation - 1]) << orientation;
  }
}

TEST_F(Orientation, MayLieInAPngsText) {
  std::string profile = "\nexif\n      32\n";
  for (const unsigned char byte : "Exif\0\0"s + exif(6)) profile += fmt::format("{:02x}", byte);
  uLongf size = 200;
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(profile.data()), profile.size());
  const auto turned = HasValues({4, 1, 5, 2, 6, 3});
  EXPECT_THAT(read_with("tEXt", "Raw profile type exif\0"s + profile), turned);
  EXPECT_THAT(read_with("zTXt", "Raw profile type exif\0\0"s + packed.erase(size)), turned);
  EXPECT_THAT(read_with("iTXt", "XML:com.adobe.xmp\0\0\0\0\0<a tiff:Orientation=\"6\"/>"s), turned);
}

TEST_F(Orientation, DamagedDataLeavesThePixelsAsTheyLie) {
  const auto as_stored = HasValues({1, 2, 3, 4, 5, 6});
  EXPECT_THAT(read_with("eXIf", exif(9)), as_stored);
  EXPECT_THAT(read_with("eXIf", exif(6).substr(0, 13)), as_stored);
  EXPECT_THAT(read_with("zTXt", "Raw profile type exif\0\0junk"s), as_stored);
}

struct ModelSettings : ::testing::Test {
  resnet::Config resnet_config(const char* changes) const {
    const json file =
        json::parse(R"({"architecture": "resnet18", "num_classes": 3, "pretrained_cfg":
      {"input_size": [3, 2, 2], "crop_pct": 1, "mean": [0, 0, 0], "std": [1, 1, 1]}})");
    return resnet::Config::read(folder.write("config.json", patched(file, changes).dump()));
  }

  ScratchFolder folder;
};

TEST_F(ModelSettings, ResizingFollowsTheConfig) {
  const auto config =
      resnet_config(R"({"pretrained_cfg": {"interpolation": "bilinear", "crop_mode": "squash"}})");
  // The left pixel weighs the first three by 3, 3 and 1.
  const Tensor image = tensor({0, 0, 70, 70}, kUInt8).expand({3, 2, 4});
  EXPECT_THAT(config.preprocessing.apply(image)[0][0] * 255, HasValues({10, 60, 10, 60}, 1e-3));
}

TEST_F(ModelSettings, GenerationConfigNamesTheEndToken) {
  const auto config = folder.write("config.json", R"({"n_layer": 1, "n_head": 1, "n_embd": 4,
    "n_positions": 8, "vocab_size": 9, "eos_token_id": 7})");
  EXPECT_EQ(gpt2::Config::read(config).end_token, 7);
  for (const char* settings : {R"({"eos_token_id": 8})", R"({"eos_token_id": [8]})"}) {
    folder.write("generation_config.json", settings);
    EXPECT_EQ(gpt2::Config::read(config).end_token, 8);
  }
}

TEST_F(ModelSettings, OtherResnetsAreRefused) {
  for (const auto& row : std::map<const char*, const char*>{
           {R"({"global_pool": "max"})", "global_pool"},
           {R"({"model_args": {"output_stride": 8}})", "model_args"},
           {R"({"pretrained_cfg": {"input_size": [3, 2, 4]}})", "input_size"},
           {R"({"pretrained_cfg": {"interpolation": "lanczos"}})", "interpolation"},
           {R"({"pretrained_cfg": {"crop_mode": "border"}})", "crop_mode"},
           {R"({"pretrained_cfg": {"std": [1, 0, 1]}})", "std"}}) {
    EXPECT_THAT(refusal_of([&] { resnet_config(row.first); }), HasSubstr(row.second));
  }
}

TEST_F(ModelSettings, WeightsThatWouldBeMisreadAreRefused) {
  Safetensors file;
  file.tensors = resnet::make_network(3)->state_dict();
  file.tensors.erase("bn1.num_batches_tracked");
  const auto refusal = [&] { return refusal_of([&] { resnet::load_network(3, file); }); };
  EXPECT_EQ(refusal(), "no refusal");
  file.tensors["layer1.2.bn1.bias"] = zeros({64});
  EXPECT_THAT(refusal(), HasSubstr("ResNet-18 has no layer1.2.bn1.bias"));
  file.tensors["fc.bias"] = zeros({3}, kUInt8);
  EXPECT_THAT(refusal(), HasSubstr("expected fc.bias to hold floats"));
  const auto config = folder.write("config.json", R"({"quantization_config": {"bits": 8}})");
  EXPECT_THAT(refusal_of([&] { gpt2::Config::read(config); }), HasSubstr("quantization_config"));
}

}  // namespace
}  // namespace limpid::test
