// Writes a file whole or not at all. Internal to the library.
//
// The bytes go to a new file beside the target, which takes the target's name once they are all on
// the disk. So a failure leaves the old file as it was, and whoever has it mapped keeps its bytes.
#pragma once

#include <limpid/core/function_ref.h>

#include <filesystem>
#include <string_view>

namespace limpid::detail {

/// Where the path leads. Unlike `canonical`, this also follows a link whose file does not exist
/// yet.
std::filesystem::path behind_links(std::filesystem::path path);

class AtomicFile {
 public:
  /// A symbolic link is followed, and a file that is replaced passes on its permissions.
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was written, unless it was committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  /// For a library that takes a path: `writer` is to fill, or replace, the file that it is given.
  void write_by_name(FunctionRef<void(const std::filesystem::path&)> writer);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path draft_;  // Empty once committed.
  int descriptor_ = -1;
};

}  // namespace limpid::detail
