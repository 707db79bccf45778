// Zip archives, through libzip. Internal to the library.
//
// An archive is refused when it is opened unless its entries' compressed bytes fit the file side by
// side, and each states a size that those bytes could give. So all the entries together are at most
// kMaxDeflateRatio times the file's size, and a reader may take memory for a stated size. Errors
// here name neither file nor operator.
#pragma once

#include "interop/io/byte_reader.h"

#include <map>
#include <vector>

struct zip;

namespace limpid::detail {

/// The most that the deflate method can shrink anything by.
inline constexpr std::size_t kMaxDeflateRatio = 1032;

class ZipArchive {
 public:
  explicit ZipArchive(const std::filesystem::path& path);
  /// `bytes` must outlive the archive.
  explicit ZipArchive(std::span<const std::byte> bytes);

  /// Sorted, and without folders.
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// The entry's size and checksum are verified as its last byte is read. The archive must outlive
  /// the result.
  std::unique_ptr<ByteReader> open(const std::string& name) const;

 private:
  struct Entry {
    std::size_t index, size;
  };

  void list_entries(std::size_t file_size);

  std::shared_ptr<zip> archive_;
  std::map<std::string, Entry> entries_;
};

struct ZipEntry {
  std::string name;
  /// The contents, one part after another.
  std::vector<std::span<const std::byte>> parts;
};

/// Replaces the file at once, or else throws and leaves it whole.
void write_zip(const std::filesystem::path& path, std::span<const ZipEntry> entries, bool compress);

}  // namespace limpid::detail
