#include <limpid/interop/npy.h>
#include "interop/numpy/format.h"
#include "interop/safetensors/format.h"

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "file_bytes.h"

namespace limpid::test {
namespace {

using ::testing::AllOf;
using ::testing::Key;
using ::testing::Pair;
using namespace std::string_literals;
namespace fs = std::filesystem;

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

Safetensors read_safetensors(const std::string& file) {
  return detail::read_safetensors(*detail::open_bytes(as_bytes(std::span(file))));
}

Tensor read_npy(const std::string& file) {
  return detail::read_npy(*detail::open_bytes(as_bytes(std::span(file))));
}

// Every cut of `file` is refused, and every change of one byte is refused or read within bounds.
void expect_damage_is_survived(const std::string& file,
                               const std::function<void(const std::string&)>& read) {
  for (std::size_t i = 0; i < file.size(); ++i) {
    EXPECT_THAT(refusal([&] { read(file.substr(0, i)); }), HasSubstr("is cut")) << i;
    for (const char byte : "\xFF\x01 09-,:\"'[]{}()") {
      std::string damaged = file;
      damaged[i] = byte;
      refusal([&] { read(damaged); });
    }
  }
}

struct Files : ::testing::Test {
  std::vector<std::string> listing() const {
    std::vector<std::string> names;
    for (const auto& item : fs::directory_iterator(folder.path())) {
      names.push_back(item.path().filename());
    }
    return names;
  }

  ScratchFolder folder;
  fs::path path = folder / "file";
};
using SafetensorsFile = Files;
using ShardedCheckpoint = Files;
using Saving = Files;
using NpyFile = Files;

TEST_F(SafetensorsFile, KeepsEveryDTypeAndTheMetadata) {
  std::map<std::string, Tensor> tensors;
  for (const DType dtype : kAllDTypes) tensors[std::string(name(dtype))] = tensor({1, 0, 1}, dtype);
  save_safetensors(path, tensors, {{"note", "a \"quote\"\n\xC3\xA9"}});
  const Safetensors loaded = load_safetensors(path);
  for (const DType dtype : kAllDTypes) {
    EXPECT_EQ(loaded.at(std::string(name(dtype))).dtype(), dtype);
    EXPECT_THAT(loaded.at(std::string(name(dtype))), HasValues({1, 0, 1}));
  }
  EXPECT_THAT(loaded.metadata, ElementsAre(Pair("note", "a \"quote\"\n\xC3\xA9")));
}

TEST_F(SafetensorsFile, TakesAnyStridesAndShape) {
  const Tensor x = arange(6, kFloat32).view({2, 3});
  save_safetensors(path, {{"transposed", x.t()},
                          {"expanded", x[1].slice(0, 0, 3, 2).expand({2, 2})},
                          {"", x[1][1]},
                          {"empty", x.slice(0, 0, 0)}});
  const Safetensors loaded = load_safetensors(path);
  EXPECT_THAT(loaded.at("transposed"), HasValues({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(loaded.at("expanded"), HasValues({3, 5, 3, 5}));
  EXPECT_THAT(loaded.at(""), HasValues({4}));
  EXPECT_THAT(loaded.at("").sizes(), IsEmpty());
  EXPECT_THAT(loaded.at("empty").sizes(), ElementsAre(0, 3));

  save_safetensors(path, {});
  EXPECT_THAT(load_safetensors(path).tensors, IsEmpty());
}

TEST_F(SafetensorsFile, MappedTensorsOutliveASaveOverTheirFile) {
  save_safetensors(path, {{"x", arange(100000)}});
  const Tensor x = load_safetensors(path, {.mmap = true}).at("x");
  save_safetensors(path, {{"end", x.slice(0, -2)}});
  EXPECT_THAT(x.slice(0, 50000, 50002), HasValues({50000, 50001}));
  EXPECT_THAT(load_safetensors(path).at("end"), HasValues({99998, 99999}));
}

TEST_F(SafetensorsFile, ReadsDataAtAnyAlignment) {
  for (int padding = 0; padding < 4; ++padding) {
    const std::string header = "{" + entry("x", "F32", "2", "0,8") + "}" + repeated(" ", padding);
    folder.write("file", safetensors_file(header, packed({1.5, -2})));
    EXPECT_THAT(load_safetensors(path, {.mmap = true}).at("x") * 2, HasValues({3, -4}));
  }
}

TEST_F(SafetensorsFile, ReadsWhatOtherWritersAdd) {
  const Safetensors loaded = read_safetensors(safetensors_file(
      R"({"__metadata__": null,
          "b": {"data_offsets": [1, 3], "extra": {"shape": [9]}, "shape": [2], "dtype": "BOOL"},
          "a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}})",
      "\7\0\xFF"s));
  EXPECT_THAT(loaded.at("a"), HasValues({7}));
  EXPECT_THAT(loaded.at("b").view(kUInt8), HasValues({0, 1}));
}

TEST_F(SafetensorsFile, InconsistentFileIsRefusedWithItsNameAndTheCause) {
  const auto with = [](const std::string& entries) {
    return safetensors_file("{" + entries + "}", "12345678");
  };
  const std::string first = entry("a", "F32", "1", "0,4") + ",";
  const std::pair<std::string, const char*> cases[]{
      {"", "is cut"},
      {"not a safetensors file", "at most 100000000 bytes"},
      {"version https://git-lfs", "Git LFS"},
      {safetensors_file("{"), "expected JSON"},
      {safetensors_file("[]"), "JSON object as the header"},
      {with(R"("a":1)"), "JSON object that describes it"},
      {with(R"("a":{})"), "a dtype, a shape and data_offsets"},
      {with(R"("a":{"dtype":["F32"]})"), "one string as its dtype"},
      {with(R"("a":{"more":)" + repeated("[", 100000)), "nested at most 128 deep"},
      {with(R"("__metadata__":{"step":1})"), "one string as the metadata \"step\""},
      {with(entry("a", "F32", "-2", "0,8")), "not negative as its shape"},
      {with(entry("a", "F32", "2.0", "0,8")), "not negative as its shape"},
      {with(entry("a", "F32", "2", "0,18446744073709551615")), "as its data_offsets"},
      {with(entry("a", "F32", "2", "8,0")), "a start and then an end"},
      {with(entry("a", "F32", "2", "")), "a start and then an end"},
      {with(entry("a", "F32", repeated("1,", 64) + "2", "0,8")), "at most 64 dimensions"},
      {with(entry("a", "F32", "4294967296,4294967296", "0,8")), "overflows"},
      {with(entry("a", "F32", "1000000000000", "0,8")), "expected 4000000000000 bytes for"},
      {with(entry("a", "F32", "3", "0,12")), "is cut: expected 12 bytes of data, got 8"},
      {with(entry("a", "F32", "1", "0,4")), "is too long"},
      {with(entry("a", "F32", "1", "4,8")), "no gap or overlap"},
      {with(first + entry("b", "F32", "2", "0,8")), "no gap or overlap"},
      {with(first + entry("a", "F32", "1", "4,8")), "a name of its own"}};
  for (const auto& [file, cause] : cases) {
    folder.write("file", file);
    EXPECT_THAT(refusal([&] { load_safetensors(path); }),
                AllOf(HasSubstr("load_safetensors: " + path.string()), HasSubstr(cause)));
  }
}

TEST_F(SafetensorsFile, SurvivesAnyDamage) {
  save_safetensors(path, {{"a", ones({2, 3})}, {"b", ones({2}, kBool)}}, {{"k", "v"}});
  expect_damage_is_survived(folder.read("file"), [](const std::string& file) {
    for (const auto& named : read_safetensors(file).tensors) named.second.to_vector<double>();
  });
}

TEST_F(SafetensorsFile, WhatIsNoRegularFileIsRefused) {
  EXPECT_THAT(refusal([&] { load_safetensors(path); }), HasSubstr("No such file"));
  EXPECT_THAT(refusal([&] { load_safetensors(folder.path()); }), HasSubstr("model.safetensors"));
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(refusal([&] { load_safetensors(path); }), HasSubstr("a pipe"));
  EXPECT_THAT(refusal([&] { save_safetensors(path, {}); }), HasSubstr("a pipe"));
}

TEST_F(ShardedCheckpoint, LoadsFromItsIndexOrItsFolder) {
  save_safetensors(folder / "1.safetensors", {{"a", ones({1})}}, {{"format", "pt"}});
  folder.write("2.safetensors", safetensors_file("{" + entry("b", "F32", "1", "0,4") + "," +
                                                     entry("c", "F4", "2", "4,5") + "}",
                                                 packed({2}) + "c"));
  const fs::path index = folder.write("model.safetensors.index.json", R"({
    "metadata": {"total_size": 9},
    "weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "./2.safetensors"}})");
  for (const fs::path& given : {index, folder.path()}) {
    const Safetensors loaded = load_safetensors(given);
    EXPECT_THAT(loaded.tensors,
                ElementsAre(Pair("a", HasValues({1})), Pair("b", HasValues({2})), Key("c")));
    EXPECT_THAT(loaded.stored_dtypes, ElementsAre(Pair("c", "F4")));
    EXPECT_THAT(loaded.metadata, ElementsAre(Pair("format", "pt")));
  }
}

TEST_F(ShardedCheckpoint, InconsistentIndexIsRefused) {
  save_safetensors(folder / "shard", {{"a", ones({1})}});
  const std::pair<const char*, const char*> cases[]{
      {R"({})", "expected an index with a weight_map"},
      {R"({"weight_map": {"b": "shard"}})", "expected tensor \"b\" in shard shard"},
      {R"({"weight_map": {"a": "gone"}})", "shard gone: cannot open"},
      {R"({"weight_map": {"a": 1}})", "one shard for tensor \"a\""},
      {R"({"weight_map": {"a": "shard", "a": "shard"}})", "one shard for tensor \"a\""},
      {R"({"weight_map": {"a": "x/../../shard"}})", "within the index's folder"},
      {R"({"weight_map": {"a": "/shard"}})", "within the index's folder"}};
  for (const auto& [index, cause] : cases) {
    const fs::path file = folder.write("index.json", index);
    EXPECT_THAT(refusal([&] { load_safetensors(file); }), HasSubstr(cause));
  }
}

TEST_F(Saving, FullDiskLeavesTheOldFileWhole) {
  save_safetensors(path, {{"old", ones({1})}});
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4096, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string messages[]{refusal([&] {
                                 save_safetensors(path, {{"new", ones({9999})}});
                               }),
                               refusal([&] { save_npy(path, ones({9999})); }), refusal([&] {
                                 save_npz(path, {{"new", ones({9999})}});
                               })};
  ::setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(messages, ::testing::Each(HasSubstr("cannot write the file")));
  EXPECT_THAT(load_safetensors(path).tensors, ElementsAre(Pair("old", HasValues({1}))));
  EXPECT_THAT(listing(), ElementsAre("file"));
}

TEST_F(Saving, RefusalLeavesNoFile) {
  const Tensor x = ones({1});
  EXPECT_THAT(refusal([&] { save_safetensors(path, {{"x", Tensor()}}); }), HasSubstr("undefined"));
  EXPECT_THAT(refusal([&] { save_safetensors(path, {{"\xFF", x}}); }), HasSubstr("UTF-8"));
  EXPECT_THAT(refusal([&] {
                save_safetensors(path, {{"__metadata__", x}});
              }),
              HasSubstr("reserves"));
  EXPECT_THAT(refusal([&] { save_safetensors(path, {{"x", x.to(kMeta)}}); }), HasSubstr("Meta"));
  EXPECT_THAT(refusal([&] { save_npy(path, x.to(kBFloat16)); }), HasSubstr("no bfloat16"));
  EXPECT_THAT(refusal([&] { save_npy(path / "x", x); }), HasSubstr("cannot create"));
  EXPECT_THAT(listing(), IsEmpty());
}

TEST_F(Saving, FollowsALinkAndKeepsPermissions) {
  const fs::perms permissions = fs::perms::owner_read | fs::perms::owner_write;
  fs::create_symlink("file", folder / "link");
  save_npy(folder / "link", zeros({1}));
  fs::permissions(path, permissions);
  save_npy(folder / "link", ones({1}));
  EXPECT_THAT(load_npy(path), HasValues({1}));
  EXPECT_EQ(fs::status(path).permissions(), permissions);
}

TEST_F(Saving, SeesTheWritesThatAGuardStillHolds) {
  for (const Remove remove : {Remove::Mutations, Remove::MutationsAndViews}) {
    const Tensor x = zeros({2, 2});
    const FunctionalizeGuard guard(remove);
    x[0].add_(1);
    save_safetensors(path, {{"x", x.t()}});
    EXPECT_THAT(load_safetensors(path).at("x").mul_(2), HasValues({2, 0, 2, 0}));
    save_npz(path, {{"x", x.t()}});
    EXPECT_THAT(load_npz(path).at("x").mul_(2), HasValues({2, 0, 2, 0}));
    save_npy(path, x.t());
    EXPECT_THAT(load_npy(path).mul_(2), HasValues({2, 0, 2, 0}));
    EXPECT_THAT(load_npy(path).strides(), ElementsAre(1, 2));
  }
}

TEST_F(NpyFile, KeepsEveryDTypeThatNumPyHasAndAnyShape) {
  for (const DType dtype : kAllDTypes) {
    if (dtype == kBFloat16) continue;
    const Tensor x = tensor({{1, 0, 0}, {1, 1, 0}}, dtype);
    for (const Tensor& saved : {x, x.t(), x[0][0], x.select(1, 1), x.slice(0, 0, 0)}) {
      save_npy(path, saved);
      const Tensor loaded = load_npy(path);
      EXPECT_EQ(loaded.dtype(), dtype);
      EXPECT_EQ(loaded.sizes(), saved.sizes());
      EXPECT_EQ(loaded.to_vector<double>(), saved.to_vector<double>());
    }
  }
}

TEST_F(NpyFile, IsWrittenAsVersionOneWithAlignedData) {
  save_npy(path, tensor({1.5, 2.5}));
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2, ), }";
  EXPECT_EQ(folder.read("file"),
            npy_file(header + repeated(" ", 117 - header.size()) + "\n", packed({1.5, 2.5})));
}

TEST_F(NpyFile, ReadsEachVersionByteOrderAndSpelling) {
  for (const char version : {1, 2, 3}) {
    EXPECT_THAT(read_npy(npy_file(npy_header("'>i4'", "(2,)"), "\0\0\1\2\0\0\0\3"s, version)),
                HasValues({258, 3}));
  }
  const Tensor fortran = read_npy(npy_file(
      R"({"shape":(2L,3L),"fortran_order":True,"descr":"=f4"})", packed({0, 1, 2, 3, 4, 5})));
  EXPECT_THAT(fortran, HasValues({0, 2, 4, 1, 3, 5}));
  EXPECT_THAT(fortran.strides(), ElementsAre(1, 2));
}

TEST_F(NpyFile, UnsignedIntegersAreReadIntoADTypeThatHoldsThem) {
  const Tensor tokens = read_npy(npy_file(npy_header("'>u2'", "(2,)"), "\xFF\xFE\0\1"s));
  EXPECT_EQ(tokens.dtype(), kInt32);
  EXPECT_THAT(tokens, HasValues({65534, 1}));
  const Tensor ids = read_npy(npy_file("{'descr': '<u4', 'fortran_order': True, 'shape': (2, 2)}",
                                       packed<std::uint32_t>({1, 2, 3, UINT32_MAX})));
  EXPECT_EQ(ids.to_vector<int64_t>(), (std::vector<int64_t>{1, 3, 2, UINT32_MAX}));
}

TEST_F(NpyFile, BadFileIsRefusedWithItsNameAndTheCause) {
  const auto with = [](const std::string& descr, const std::string& shape) {
    return npy_file(npy_header(descr, shape), "1234");
  };
  const std::pair<std::string, const char*> cases[]{
      {"1,2,3\n4,5,6\n", "magic string"},
      {"PK\3\4 and so on", "load_npz"},
      {npy_file("{}", "", 4), "got 4.0"},
      {npy_file("{}"), "expected descr, fortran_order and shape"},
      {npy_file("{'other': 1}"), "unknown key 'other'"},
      {npy_file(repeated(" ", 2000000), "", 2), "at most 1048576 bytes"},
      {npy_file(npy_header("'<u8'", "()"), repeated("\xFF", 8)), "values that fit an int64"},
      {with("'<f16'", "()"), "got float128 ('<f16')"},
      {with("'<c8'", "()"), "got complex64"},
      {with("'|O'", "()"), "got object"},
      {with("''", "()"), "unknown dtype"},
      {with("[('x', '<f4')]", "()"), "structured dtype"},
      {with("'<f4'", "(-1,)"), "expected a size"},
      {with("'<f4'", "(99999999999999999999,)"), "expected a size"},
      {with("'<f4'", "(" + repeated("1,", 65) + ")"), "at most 64 dimensions"},
      {with("'<f4'", "(4294967296, 4294967296)"), "overflows"},
      {with("'<f4'", "(1000000000000,)"), "is cut: expected 4000000000000 bytes of data, got 4"}};
  for (const auto& [file, cause] : cases) {
    folder.write("file", file);
    EXPECT_THAT(refusal([&] { load_npy(path); }),
                AllOf(HasSubstr("load_npy: " + path.string()), HasSubstr(cause)));
  }
}

TEST_F(NpyFile, SurvivesAnyDamage) {
  save_npy(path, ones({2, 3}).t());
  expect_damage_is_survived(folder.read("file"),
                            [](const std::string& file) { read_npy(file).to_vector<double>(); });
}

}  // namespace
}  // namespace limpid::test
