// A file's bytes, in memory. Internal to the library.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace limpid::detail {

/// What a reader is given, so that it reads a file and a fuzzer's buffer alike.
struct FileBytes {
  std::span<const std::byte> bytes;
  /// If set, the bytes last as long as it does and are the reader's to write, so tensors may lie on
  /// them. Otherwise they are only lent, and tensors get copies.
  std::shared_ptr<void> keeper;

  std::size_t size() const { return bytes.size(); }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), size()}; }
  /// The caller has checked the range.
  FileBytes part(std::size_t start, std::size_t count = std::dynamic_extent) const {
    return {bytes.subspan(start, count), keeper};
  }
};

/// Maps a regular file privately: pages are read on first use, and no write reaches the file.
FileBytes map_file(const std::filesystem::path& path);

}  // namespace limpid::detail
