// The built-in datasets and transforms.
#include <limpid/data/datasets.h>

#include <limpid/data/transforms.h>
#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions/manipulation.h>
#include "interop/io/file_errors.h"

#include <zlib.h>

#include <filesystem>

namespace limpid::data {
namespace {

using std::filesystem::path;

path find_idx(const path& folder, const std::string& stem, int rank) {
  for (const char separator : {'-', '.'}) {  // Some unpackers turn the dash into a dot.
    for (const char* suffix : {"", ".gz"}) {
      const path file = folder / text("{}{}idx{}-ubyte{}", stem, separator, rank, suffix);
      if (std::error_code unseen; is_regular_file(file, unseen)) return file;
    }
  }
  throw Error("MNIST",
              text("expected {}-idx{}-ubyte or its .gz in {}", stem, rank, folder.string()));
}

// Up to `limit` bytes. Memory grows with what the file holds, not with what its header claims.
std::vector<std::uint8_t> read_up_to(gzFile file, std::size_t limit) {
  std::vector<std::uint8_t> bytes;
  for (int count = 1; count > 0 && bytes.size() < limit;) {
    const std::size_t start = bytes.size(), wanted = std::min<std::size_t>(limit - start, 1 << 20);
    bytes.resize(start + wanted);
    count = gzread(file, bytes.data() + start, wanted);
    bytes.resize(start + std::max(count, 0));
  }
  int status = Z_OK;
  gzerror(file, &status);
  require(status == Z_OK, "the file is damaged, or cut short");
  return bytes;
}

// An IDX file is big-endian 32-bit words, one for the type and the rank and one for each size, and
// then the elements. zlib passes on as it is a file that is not gzipped.
Tensor read_idx(const path& folder, const std::string& stem, int rank) {
  const path name = find_idx(folder, stem, rank);
  return detail::naming_file("MNIST", name, [&] {
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(name.c_str(), "rb"), gzclose);
    detail::require_system(file != nullptr, "open");
    const auto read_word = [&] {
      const std::vector<std::uint8_t> bytes = read_up_to(file.get(), 4);
      require(bytes.size() == 4, "expected the header of an IDX file");
      return int64_t{bytes[0]} << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
    };
    require(read_word() == 0x800 + rank, "expected an IDX file of bytes with {} dimensions", rank);
    Dims sizes;
    int64_t count = 1;
    while (std::ssize(sizes) < rank)
      count = checked_product(count, sizes.emplace_back(read_word()));
    std::vector<std::uint8_t> bytes = read_up_to(file.get(), static_cast<std::size_t>(count) + 1);
    require(count > 0 && std::ssize(bytes) == count, "expected {} bytes for the sizes {}, got {}",
            count, sizes, std::ssize(bytes) > count ? "more" : std::to_string(bytes.size()));
    // The tensor owns the bytes, since under `compile` they may be read later.
    const auto owner = std::make_shared<std::vector<std::uint8_t>>(std::move(bytes));
    return from_blob(
        owner->data(), sizes, [owner](void*) {}, kUInt8);
  });
}

template <class T>
Tensor stacked(std::vector<T>& batch, Tensor T::*part) {
  std::vector<Tensor> parts;
  parts.reserve(batch.size());
  for (T& example : batch) parts.push_back(std::move(example.*part));
  return stack(parts);
}

}  // namespace

datasets::TensorDataset::TensorDataset(const std::vector<Tensor>& rows) : tensor(stack(rows)) {}
datasets::TensorDataset::TensorDataset(Tensor rows) : tensor(std::move(rows)) {}

TensorExample datasets::TensorDataset::get(std::size_t index) {
  return tensor[static_cast<int64_t>(index)];
}

datasets::MNIST::MNIST(const std::string& root, Mode mode) : mode_(mode) {
  const std::string part = is_train() ? "train" : "t10k";
  images_ = read_idx(root, part + "-images", 3).unsqueeze(1).to(kFloat32).div_(255);
  targets_ = read_idx(root, part + "-labels", 1).to(kInt64);
  if (targets_.size(0) == images_.size(0)) return;
  throw Error("MNIST", text("{}: expected a label for each of {} images, got {}", root,
                            images_.size(0), targets_.size(0)));
}

Example<> datasets::MNIST::get(std::size_t index) {
  return {images_[static_cast<int64_t>(index)], targets_[static_cast<int64_t>(index)]};
}

Example<> transforms::Stack<Example<>>::apply_batch(std::vector<Example<>> batch) {
  return {stacked(batch, &Example<>::data), stacked(batch, &Example<>::target)};
}

TensorExample transforms::Stack<TensorExample>::apply_batch(std::vector<TensorExample> batch) {
  return stacked(batch, &TensorExample::data);
}

Tensor transforms::per_channel(ArrayRef<double> numbers) {
  return tensor(numbers.vec(), kFloat32).view({-1, 1, 1});
}

}  // namespace limpid::data
