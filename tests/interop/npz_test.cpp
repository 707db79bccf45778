#include "interop/numpy/npz.h"
#include <limpid/interop/npy.h>

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <sys/stat.h>

#include "file_bytes.h"

namespace limpid::test {
namespace {

using ::testing::Key;
using ::testing::Pair;
using ::testing::StartsWith;
using namespace std::string_literals;
namespace fs = std::filesystem;

// Where an entry of the central directory states its sizes.
constexpr std::size_t kCompressedSize = 20, kSize = 24;

struct NpzFile : ::testing::Test {
  std::string refusal_to_load() const {
    return refusal([&] { load_npz(path); });
  }
  /// Makes the first entry of the directory state another number.
  void state(std::size_t field, std::uint32_t number) const {
    std::string bytes = folder.read("file");
    folder.write("file",
                 bytes.replace(bytes.find("PK\1\2") + field, 4, packed(std::vector{number})));
  }
  void write_entry(const std::string& name, const std::string& contents) const {
    const detail::ZipEntry only{name, {as_bytes(std::span(contents))}};
    detail::write_zip(path, {&only, 1}, false);
  }

  ScratchFolder folder;
  fs::path path = folder / "file";
};

TEST_F(NpzFile, KeepsNamesDTypesAndOrderWithOrWithoutCompression) {
  const Tensor x = arange(6, kInt16).view({2, 3});
  std::vector<std::size_t> sizes;
  for (const bool compress : {false, true}) {
    save_npz(path, {{"\xC3\xA9/t", x.t()}, {"none", x.slice(0, 0, 0)}, {"zeros", zeros({9999})}},
             {.compress = compress});
    const NamedTensors loaded = load_npz(path);
    ASSERT_THAT(loaded, ElementsAre(Key("none"), Key("zeros"), Key("\xC3\xA9/t")));
    EXPECT_THAT(loaded.at("\xC3\xA9/t"), HasValues({0, 3, 1, 4, 2, 5}));
    EXPECT_EQ(loaded.at("\xC3\xA9/t").spec(), x.t().spec());
    EXPECT_THAT(loaded.at("none").sizes(), ElementsAre(0, 3));
    sizes.push_back(fs::file_size(path));
  }
  EXPECT_LT(sizes[1] * 10, sizes[0]);
  save_npz(path, {});
  EXPECT_THAT(load_npz(path), IsEmpty());
}

// numpy.savez_compressed wrote it. "blank" is a megabyte of zeros, which deflate shrinks the most.
TEST_F(NpzFile, FromNumPyLoadsButForAnArrayOfStrings) {
  const fs::path file = DATA_FOLDER "/from_numpy.npz";
  EXPECT_THAT(refusal([&] { load_npz(file); }),
              HasSubstr("array \"labels\": expected bools, integers or floats of up to 64 bits"));
  const NamedTensors loaded = load_npz(file, {"layer/weight", "ids", "blank"});
  EXPECT_THAT(loaded.at("layer/weight"), HasValues({0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(loaded.at("ids"), HasValues({7, 60000}));
  EXPECT_TRUE(loaded.at("blank").equal(zeros({1 << 20}, kUInt8)));
  EXPECT_THAT(refusal([&] { load_npz(file, {"absent"}); }), HasSubstr("no entry \"absent.npy\""));
}

TEST_F(NpzFile, SavingFollowsALinkKeepsPermissionsAndIsAllOrNothing) {
  const fs::perms permissions = fs::perms::owner_read | fs::perms::owner_write;
  fs::create_symlink("file", folder / "link");
  save_npz(path, {});
  fs::permissions(path, permissions);
  save_npz(folder / "link", {{"x", ones({1})}});
  EXPECT_EQ(fs::status(path).permissions(), permissions);
  for (const std::string& name : {"\xFF"s, "a\0b"s}) {
    EXPECT_THAT(refusal([&] { save_npz(path, {{name, ones({1})}}); }), HasSubstr("name"));
  }
  EXPECT_THAT(refusal([&] {
                save_npz(path, {{"b", ones({1}, kBFloat16)}});
              }),
              HasSubstr("array \"b\": NumPy has no bfloat16"));
  EXPECT_THAT(load_npz(path), ElementsAre(Pair("x", HasValues({1}))));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST_F(NpzFile, AChangedElementIsRefused) {
  save_npz(path, {{"x", tensor({1.25, 2.5})}});
  std::string bytes = folder.read("file");
  folder.write("file", bytes.replace(bytes.find(packed({1.25})), 4, packed({1.75})));
  EXPECT_THAT(refusal_to_load(), HasSubstr("array \"x\": the entry is damaged: CRC error"));
}

TEST_F(NpzFile, AnArchiveThatLiesAboutSizesIsRefused) {
  const auto refusal_with = [&](std::size_t field, std::uint32_t number) {
    save_npz(path, {{"x", zeros({1000})}}, {.compress = true});
    state(field, number);
    return refusal_to_load();
  };
  EXPECT_THAT(refusal_with(kSize, 4'000'000'000), HasSubstr("cannot hold 4000000000 bytes"));
  EXPECT_THAT(refusal_with(kCompressedSize, 4'000'000'000), HasSubstr("claim more than its"));
  EXPECT_THAT(refusal_with(kSize, 5000), HasSubstr("array \"x\": the entry is"));
  EXPECT_THAT(refusal_with(kSize, 1000), HasSubstr("the file is cut"));
  EXPECT_THAT(refusal_with(kSize, 128), HasSubstr("the entry is longer than the archive says"));

  write_entry("x.npy", npy_file(npy_header("'<f4'", "(1000000000000,)")));
  EXPECT_THAT(refusal_to_load(), HasSubstr("expected 4000000000000 bytes of data, got 0"));
}

TEST_F(NpzFile, AnotherKindOfFileIsRefusedWithItsName) {
  EXPECT_THAT(refusal_to_load(), StartsWith("load_npz: " + path.string() + ": cannot open"));
  write_entry("archive/data.pkl", "pickle");
  EXPECT_THAT(refusal_to_load(), HasSubstr("got a PyTorch file"));
  write_entry("notes.txt", "text");
  EXPECT_THAT(refusal_to_load(), HasSubstr("expected only .npy entries, got \"notes.txt\""));
  save_npy(path, ones({1}));
  EXPECT_THAT(refusal_to_load(), HasSubstr("expected a whole zip archive"));
  fs::remove(path);
  ASSERT_EQ(::mkfifo(path.c_str(), 0600), 0);
  EXPECT_THAT(refusal_to_load(), HasSubstr("a pipe"));
}

TEST_F(NpzFile, AnyDamageIsRefusedOrLeavesTheValuesRight) {
  save_npz(path, {{"x", tensor({1, 2, 3})}}, {.compress = true});
  const std::string whole = folder.read("file");
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 0x11;
    for (const std::string& bytes : {flipped, whole.substr(0, i)}) {
      refusal([&] {
        const detail::ZipArchive archive(as_bytes(std::span(bytes)));
        for (const auto& named : detail::read_npz(archive, detail::array_names(archive))) {
          EXPECT_THAT(named.second, HasValues({1, 2, 3})) << i;
        }
      });
    }
  }
}

}  // namespace
}  // namespace limpid::test
