// Bytes that are read once, in order. Internal to the library.
//
// A format's parser takes one of these, so it reads a file, an entry of a zip archive and a
// fuzzer's buffer alike, and a tensor's bytes go straight to their own memory.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace limpid::detail {

class ByteReader {
 public:
  explicit ByteReader(std::size_t size) : left_(size) {}
  ByteReader(const ByteReader&) = delete;
  ByteReader& operator=(const ByteReader&) = delete;
  virtual ~ByteReader() = default;

  std::size_t left() const { return left_; }
  /// Call this before taking memory for `count` bytes. `what` names them in the error.
  void require_left(std::size_t count, const char* what) const;

  void read(std::span<std::byte> into);
  std::string read_text(std::size_t count, const char* what);
  void skip(std::size_t count);
  /// The next bytes where they lie, as private and writable memory. Reads nothing and gives null
  /// unless the file is mapped and they are aligned.
  std::shared_ptr<std::byte> share(std::size_t count, std::size_t alignment);

 private:
  /// Copies the next bytes, at least one, which `left` has already stopped counting.
  virtual void fill(std::span<std::byte> into) = 0;
  virtual std::shared_ptr<std::byte> in_place() const { return nullptr; }

  std::size_t left_;
};

/// These two take only a regular file. No write to a mapping reaches the file.
std::unique_ptr<ByteReader> open_file(const std::filesystem::path& path);
std::unique_ptr<ByteReader> map_file(const std::filesystem::path& path);

/// `bytes` must outlive the result.
std::unique_ptr<ByteReader> open_bytes(std::span<const std::byte> bytes);

}  // namespace limpid::detail
