// What a safetensors checkpoint keeps: its own memory, ties, and dtypes that limpid lacks.
#include <limpid/interop/safetensors.h>

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <cmath>

#include "file_bytes.h"

namespace limpid::test {
namespace {

using ::testing::Key;
using ::testing::Pair;
using namespace std::string_literals;
namespace fs = std::filesystem;

struct Checkpoint : ::testing::Test {
  Safetensors reloaded(const NamedTensors& tensors) const {
    save_safetensors(path, tensors);
    return load_safetensors(path);
  }
  /// Writes a file of one tensor, "x".
  fs::path file_of(const std::string& dtype, std::size_t count, const std::string& data) const {
    const std::string offsets = "0," + std::to_string(data.size());
    return folder.write(
        "file",
        safetensors_file("{" + entry("x", dtype, std::to_string(count), offsets) + "}", data));
  }
  Tensor read(const std::string& dtype, std::size_t count, const std::string& data) const {
    return load_safetensors(file_of(dtype, count, data)).at("x");
  }
  void replace_in_file(const std::string& from, const std::string& to) const {
    std::string bytes = folder.read("file");
    folder.write("file", bytes.replace(bytes.find(from), from.size(), to));
  }

  ScratchFolder folder;
  fs::path path = folder / "file";
};

TEST_F(Checkpoint, TensorsOutliveTheirFileBeingOverwrittenOrCut) {
  const Tensor loaded = reloaded({{"x", full({4096}, 3.0)}}).at("x");
  loaded[0].add_(1);
  folder.write("file", std::string(fs::file_size(path), '\0'));
  EXPECT_THAT(loaded.sum(), HasValues({12289}));
  fs::resize_file(path, 0);
  EXPECT_THAT(loaded.resize_({5000}).slice(0, 0, 4096).sum(), HasValues({12289}));
}

TEST_F(Checkpoint, MappingIsAnOptionAndNoWriteReachesTheFile) {
  const Tensor x = ones({2});
  save_safetensors(path, {{"x", x}, {"twin", x}, {"flags", ones({3}, kBool)}});
  const Safetensors mapped = load_safetensors(path, {.mmap = true});
  EXPECT_EQ(mapped.at("x").impl()->storage().origin(), detail::Storage::Origin::Given);
  mapped.at("x").add_(1);
  EXPECT_THAT(mapped.at("twin"), HasValues({2, 2}));
  EXPECT_THAT(mapped.at("flags"), HasValues({1, 1, 1}));
  EXPECT_THAT(load_safetensors(path).at("x"), HasValues({1, 1}));
}

TEST_F(Checkpoint, TiedNamesComeBackAsOneTensorAndEqualOnesDoNot) {
  const Tensor table = arange(6.0).view({2, 3}), turned = ones({2, 3}).t();
  const Safetensors loaded = reloaded({{"embed", table},
                                       {"head", table.detach()},
                                       {"copy", table.clone()},
                                       {"a", turned},
                                       {"b", turned}});
  EXPECT_TRUE(loaded.at("head").is_same(loaded.at("embed")));
  EXPECT_TRUE(loaded.at("a").is_same(loaded.at("b")));
  EXPECT_FALSE(loaded.at("copy").is_alias_of(loaded.at("embed")));
  EXPECT_THAT(loaded.metadata, IsEmpty());
  const Safetensors again = reloaded(loaded.tensors);
  EXPECT_TRUE(again.at("head").is_same(again.at("embed")));
}

TEST_F(Checkpoint, ViewsOfASavedTensorComeBackAsItsViews) {
  const Tensor all = arange(8.0), table = all.slice(0, 2).view({2, 3});
  const Safetensors loaded = reloaded({{"table", table},
                                       {"head", table.t()},
                                       {"column", table.select(1, 1)},
                                       {"also_column", table.select(1, 1)},
                                       {"before", all.slice(0, 0, 2)}});
  loaded.at("table").neg_();
  EXPECT_THAT(loaded.at("head"), HasValues({-2, -5, -3, -6, -4, -7}));
  EXPECT_THAT(loaded.at("column"), HasValues({-3, -6}));
  EXPECT_TRUE(loaded.at("also_column").is_same(loaded.at("column")));
  EXPECT_THAT(loaded.at("before"), HasValues({0, 1}));
}

TEST_F(Checkpoint, AReaderThatKnowsNoTiesFindsEveryName) {
  const Tensor x = tensor({1.0, 2.0});
  save_safetensors(path, {{"a", x}, {"b", x}});
  replace_in_file("limpid.ties", "not.our.key");
  EXPECT_THAT(load_safetensors(path).tensors,
              ElementsAre(Pair("a", HasValues({1, 2})), Pair("b", HasValues({1, 2}))));
}

TEST_F(Checkpoint, ARecordOfTiesNeverChangesAValue) {
  const Tensor x = tensor({1.5, 2.5});
  save_safetensors(path, {{"a", x}, {"b", x}});
  replace_in_file(packed({1.5, 2.5}), packed({7.5, 2.5}));
  EXPECT_THAT(load_safetensors(path).tensors,
              ElementsAre(Pair("a", HasValues({7.5, 2.5})), Pair("b", HasValues({1.5, 2.5}))));

  save_safetensors(path, {{"a", x}, {"b", x.slice(0, 1)}});
  replace_in_file(R"(\"offset\":1)", R"(\"offset\":9)");
  EXPECT_THAT(load_safetensors(path).at("b"), HasValues({2.5}));
}

TEST_F(Checkpoint, NamesThatSaveModelDroppedAreRestored) {
  const std::string header = R"({"__metadata__":{"out.w":"pt","format":"pt","by":"me"},)" +
                             entry("pt", "F32", "1", "0,4") + "}";
  const Safetensors loaded =
      load_safetensors(folder.write("file", safetensors_file(header, packed({4}))));
  EXPECT_THAT(loaded.tensors, ElementsAre(Key("out.w"), Key("pt")));
  EXPECT_TRUE(loaded.at("out.w").is_same(loaded.at("pt")));

  const fs::path index =
      folder.write("index.json", R"({"metadata": {"third": "pt"}, "weight_map": {"pt": "file"}})");
  EXPECT_THAT(load_safetensors(index).tensors, ElementsAre(Key("out.w"), Key("pt"), Key("third")));
}

TEST_F(Checkpoint, OurOwnMetadataIsNeverTakenForADroppedName) {
  save_safetensors(path, {{"w", ones({1})}}, {{"best", "w"}});
  const Safetensors loaded = load_safetensors(path);
  EXPECT_THAT(loaded.tensors, ElementsAre(Key("w")));
  EXPECT_THAT(loaded.metadata, ElementsAre(Pair("best", "w")));
}

TEST_F(Checkpoint, RareDTypesAreReadIntoOnesThatHoldThem) {
  EXPECT_THAT(read("U16", 2, packed<std::uint16_t>({1, 65535})), HasValues({1, 65535}));
  EXPECT_EQ(read("U32", 2, packed<std::uint32_t>({1, UINT32_MAX})).to_vector<int64_t>(),
            (std::vector<int64_t>{1, UINT32_MAX}));
  EXPECT_EQ(read("U64", 1, packed<int64_t>({INT64_MAX})).item<int64_t>(), INT64_MAX);
  EXPECT_THAT(read("C64", 1, packed({1, -2})).sizes(), ElementsAre(1, 2));

  // The least, one, the greatest and what lies beyond.
  EXPECT_THAT(read("F8_E4M3", 4, "\x01\xB8\x7E\x7F"), HasValues({0x1p-9, -1, 448, NAN}));
  EXPECT_THAT(read("F8_E5M2", 5, "\x01\xBC\x7B\x7C\x7D"),
              HasValues({0x1p-16, -1, 57344, INFINITY, NAN}));
  EXPECT_THAT(read("F8_E4M3FNUZ", 4, "\x01\xC0\x7F\x80"), HasValues({0x1p-10, -1, 240, NAN}));
  EXPECT_THAT(read("F8_E5M2FNUZ", 4, "\x01\xC0\x7F\x80"), HasValues({0x1p-17, -1, 57344, NAN}));
  EXPECT_THAT(read("F8_E8M0", 4, "\x00\x7F\xFE\xFF"s), HasValues({0x1p-127, 1, 0x1p127, NAN}));
  EXPECT_THAT(read("F4", 4, "\xA1\x07"), HasValues({0.5, -1, 6, 0}));
  EXPECT_THAT(refusal([&] { read("F4", 3, "\xA1\x07"); }), HasSubstr("whole bytes"));
}

TEST_F(Checkpoint, SavingWhatWasLoadedKeepsARareDTypeBitForBit) {
  std::string every_byte;
  for (int byte = 255; byte >= 0; --byte) every_byte += static_cast<char>(byte);
  const std::pair<const char*, std::size_t> types[]{
      {"U16", 128},         {"U32", 64},      {"C64", 32},
      {"F8_E4M3", 256},     {"F8_E5M2", 256}, {"F8_E4M3FNUZ", 256},
      {"F8_E5M2FNUZ", 256}, {"F8_E8M0", 256}, {"F4", 512}};
  for (const auto& [dtype, count] : types) {
    load_safetensors(file_of(dtype, count, every_byte)).save(path);
    EXPECT_THAT(load_safetensors(path).stored_dtypes, ElementsAre(Pair("x", dtype)));
    EXPECT_TRUE(folder.read("file").ends_with(every_byte)) << dtype;
  }
}

TEST_F(Checkpoint, AValueThatOutgrowsItsStoredDTypeIsSavedInTheWiderOne) {
  for (const char* dtype : {"U16", "F8_E8M0"}) {
    const Safetensors loaded = load_safetensors(file_of(dtype, dtype[0] == 'U' ? 1 : 2, "ab"));
    loaded.at("x").fill_(-3);
    loaded.save(path);
    EXPECT_THAT(load_safetensors(path).at("x")[0], HasValues({-3}));
  }
}

TEST_F(Checkpoint, ATensorThatNoDTypeHoldsIsNeverDroppedUnasked) {
  for (const char* dtype : {"U64", "F64_NEW"}) {
    const std::string header =
        "{" + entry("odd", dtype, "1", "0,8") + "," + entry("x", "F32", "1", "8,12") + "}";
    folder.write("file", safetensors_file(header, std::string(8, '\xFF') + packed({5})));
    EXPECT_THAT(refusal([&] { load_safetensors(path); }),
                HasSubstr("values of tensor \"odd\"; set skip_unsupported"));

    const Safetensors loaded = load_safetensors(path, {.skip_unsupported = true});
    EXPECT_THAT(loaded.tensors, ElementsAre(Pair("x", HasValues({5}))));
    EXPECT_THAT(loaded.unsupported, ElementsAre(Pair("odd", dtype)));
    EXPECT_THAT(refusal([&] { loaded.at("odd"); }), HasSubstr("which limpid lacks"));
    EXPECT_THAT(refusal([&] { loaded.at("y"); }), HasSubstr("none of the 2 tensors is named"));
    EXPECT_THAT(refusal([&] { loaded.save(path); }), HasSubstr("\"odd\" was not loaded"));
  }
}

TEST_F(Checkpoint, AFolderWithOneCheckpointLoadsUnderAnyName) {
  const auto load = [&] { return load_safetensors(folder.path()).tensors; };
  folder.write("._lora.safetensors", "a file manager's notes");
  save_safetensors(folder / "lora.safetensors", {{"a", ones({1})}});
  EXPECT_THAT(load(), ElementsAre(Key("a")));

  save_safetensors(folder / "other.safetensors", {{"b", ones({1})}});
  EXPECT_THAT(refusal(load), HasSubstr("2 checkpoints, such as lora.safetensors and other"));

  folder.write("unet.safetensors.index.json",
               R"({"weight_map": {"a": "lora.safetensors", "b": "other.safetensors"}})");
  EXPECT_THAT(load(), ElementsAre(Key("a"), Key("b")));
}

TEST_F(Checkpoint, ALoneShardIsNotTakenForTheWholeCheckpoint) {
  save_safetensors(folder / "model-00001-of-00002.safetensors", {{"a", ones({1})}});
  EXPECT_THAT(refusal([&] { load_safetensors(folder.path()); }), HasSubstr("one shard of several"));
}

}  // namespace
}  // namespace limpid::test
