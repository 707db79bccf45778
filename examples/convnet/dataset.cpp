#include <convnet/dataset.h>

#include <convnet/network.h>

#include <fmt/core.h>
#include <zlib.h>

#include <array>
#include <memory>
#include <stdexcept>

namespace convnet {
namespace {

using std::filesystem::path;

path find_file(const path& folder, const std::string& stem, const std::string& kind) {
  for (const char* separator : {"-", "."}) {  // Some unpackers turn the dash into a dot.
    for (const char* suffix : {"", ".gz"}) {
      const path file = folder / fmt::format("{}{}{}{}", stem, separator, kind, suffix);
      if (is_regular_file(file)) return file;
    }
  }
  throw std::runtime_error(
      fmt::format("expected {}-{} or its .gz in {}; install Debian's dataset-fashion-mnist, or "
                  "name another folder with --data",
                  stem, kind, folder.string()));
}

// zlib passes on as it is a file that is not gzipped.
std::vector<std::uint8_t> read_bytes(const path& file) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rb"), gzclose);
  if (!stream) throw std::runtime_error("cannot read " + file.string());
  std::vector<std::uint8_t> bytes;
  std::array<std::uint8_t, 1 << 16> block{};
  for (int count = 0; (count = gzread(stream.get(), block.data(), block.size())) > 0;) {
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  }
  int status = Z_OK;
  const char* message = gzerror(stream.get(), &status);  // It names the file.
  if (status != Z_OK) throw std::runtime_error(message);
  return bytes;
}

// An IDX file is big-endian 32-bit words, one for the type and the rank and one for each size, and
// then the elements.
Tensor read_idx(const path& file, const limpid::Dims& item_sizes) {
  std::vector<std::uint8_t> bytes = read_bytes(file);
  const auto word = [&](std::size_t i) {
    int64_t value = 0;
    for (std::size_t b = 4 * i; b < 4 * i + 4 && b < bytes.size(); ++b)
      value = value << 8 | bytes[b];
    return value;
  };
  constexpr int64_t kBytesType = 0x800;
  const int64_t rank = std::ssize(item_sizes) + 1, start = 4 * (rank + 1);
  limpid::Dims sizes;
  for (int64_t d = 0; d < rank; ++d) sizes.push_back(word(d + 1));
  if (word(0) != kBytesType + rank || sizes[0] == 0 || sizes.slice(1) != item_sizes) {
    throw std::runtime_error(fmt::format("{}: expected an IDX file of {}", file.string(),
                                         rank == 1 ? "labels" : "images of 28 by 28 bytes"));
  }
  if (const int64_t length = start + product(sizes); length != std::ssize(bytes)) {
    throw std::runtime_error(
        fmt::format("{}: expected {} bytes, got {}", file.string(), length, bytes.size()));
  }
  return limpid::from_blob(bytes.data() + start, sizes, limpid::kUInt8).clone();
}

}  // namespace

Dataset Dataset::read(const path& folder, const std::string& part) {
  const path labels_file = find_file(folder, part + "-labels", "idx1-ubyte");
  Dataset set{read_idx(find_file(folder, part + "-images", "idx3-ubyte"), {kSide, kSide}),
              read_idx(labels_file, {}).to(limpid::kInt64)};
  if (set.images.size(0) != set.size() || set.labels.max().item<int64_t>() >= kClasses) {
    throw std::runtime_error(fmt::format("{}: expected a label from 0 to {} for each of {} images",
                                         labels_file.string(), kClasses - 1, set.images.size(0)));
  }
  return set;
}

}  // namespace convnet
