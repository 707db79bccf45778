#include "interop/io/byte_reader.h"

#include "interop/io/file_errors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace limpid::detail {
namespace {

class Descriptor {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
  explicit Descriptor(const std::filesystem::path& path)
      : number(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    require_system(number >= 0, "open");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number); }

  std::size_t file_size() const {
    struct stat status {};
    require_system(::fstat(number, &status) == 0, "examine");
    require(S_ISREG(status.st_mode), "expected a regular file, got {}",
            S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    return static_cast<std::size_t>(status.st_size);
  }

  const int number;
};

class FileReader final : public ByteReader {
 public:
  explicit FileReader(std::unique_ptr<Descriptor> file)
      : ByteReader(file->file_size()), file_(std::move(file)) {}

 private:
  void fill(std::span<std::byte> into) override {
    while (!into.empty()) {
      const ssize_t count = ::read(file_->number, into.data(), into.size());
      require(count != 0, "the file was cut while it was being read");
      require_system(count > 0 || errno == EINTR, "read");
      if (count > 0) into = into.subspan(count);
    }
  }

  std::unique_ptr<Descriptor> file_;
};

class MemoryReader final : public ByteReader {
 public:
  MemoryReader(std::span<const std::byte> bytes, std::shared_ptr<void> mapping)
      : ByteReader(bytes.size()), bytes_(bytes), mapping_(std::move(mapping)) {}

 private:
  void fill(std::span<std::byte> into) override {
    std::memcpy(into.data(), bytes_.last(left() + into.size()).data(), into.size());
  }
  std::shared_ptr<std::byte> in_place() const override {
    if (!mapping_) return nullptr;
    return {mapping_, const_cast<std::byte*>(bytes_.last(left()).data())};
  }

  std::span<const std::byte> bytes_;
  std::shared_ptr<void> mapping_;
};

}  // namespace

void ByteReader::require_left(std::size_t count, const char* what) const {
  require(count <= left_, "the file is cut: expected {} bytes of {}, got {}", count, what, left_);
}

void ByteReader::read(std::span<std::byte> into) {
  require_left(into.size(), "data");
  left_ -= into.size();
  if (!into.empty()) fill(into);
}

std::string ByteReader::read_text(std::size_t count, const char* what) {
  require_left(count, what);
  std::string content(count, '\0');
  read(as_writable_bytes(std::span(content)));
  return content;
}

void ByteReader::skip(std::size_t count) {
  std::vector<std::byte> scratch(std::min<std::size_t>(count, 1 << 16));
  while (count > 0) {
    const std::size_t step = std::min(count, scratch.size());
    read({scratch.data(), step});
    count -= step;
  }
}

std::shared_ptr<std::byte> ByteReader::share(std::size_t count, std::size_t alignment) {
  require_left(count, "data");
  std::shared_ptr<std::byte> bytes = in_place();
  if (!bytes || reinterpret_cast<std::uintptr_t>(bytes.get()) % alignment != 0) return nullptr;
  left_ -= count;
  return bytes;
}

std::unique_ptr<ByteReader> open_file(const std::filesystem::path& path) {
  return std::make_unique<FileReader>(std::make_unique<Descriptor>(path));
}

std::unique_ptr<ByteReader> map_file(const std::filesystem::path& path) {
  const Descriptor file(path);
  const std::size_t size = file.file_size();
  if (size == 0) return open_bytes({});
  // Few pages are ever written, so a file that is larger than memory must not count against it.
  void* data =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number, 0);
  require_system(data != MAP_FAILED, "map");  // NOLINT(performance-no-int-to-ptr)
  return std::make_unique<MemoryReader>(
      std::span(static_cast<const std::byte*>(data), size),
      std::shared_ptr<void>(data, [size](void* mapped) { ::munmap(mapped, size); }));
}

std::unique_ptr<ByteReader> open_bytes(std::span<const std::byte> bytes) {
  return std::make_unique<MemoryReader>(bytes, nullptr);
}

}  // namespace limpid::detail
