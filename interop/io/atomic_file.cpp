#include "interop/io/atomic_file.h"

#include "interop/io/file_errors.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace limpid::detail {

std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr int kMaxLinks = 40;
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
    if (no_link) return path;
    path = path.parent_path() / next;
  }
  fail("expected at most {} symbolic links in a row", kMaxLinks);
}

AtomicFile::AtomicFile(const std::filesystem::path& path) : target_(behind_links(path)) {
  struct stat old {};
  const bool replaces = ::stat(path.c_str(), &old) == 0;
  if (replaces) {
    require(S_ISREG(old.st_mode), "expected a regular file to replace, got {}",
            S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");
    require_system(::access(path.c_str(), W_OK) == 0, "replace");
  }
  const mode_t permissions = replaces ? old.st_mode & 0777 : 0666;
  static std::atomic<unsigned> drafts{0};
  do {
    draft_ = target_.parent_path() / text(".limpid-{}-{}.tmp", ::getpid(), drafts++);
    descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
  } while (descriptor_ < 0 && errno == EEXIST);
  require_system(descriptor_ >= 0, "create");
  // The umask is for new files only. Some file systems have no permissions, so this may fail.
  if (replaces) ::fchmod(descriptor_, permissions);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!draft_.empty()) ::unlink(draft_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    require_system(written >= 0 || errno == EINTR, "write");
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::write_by_name(FunctionRef<void(const std::filesystem::path&)> writer) {
  struct stat draft {};
  require_system(::fstat(descriptor_, &draft) == 0, "examine");
  writer(draft_);
  ::close(descriptor_);
  descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  require_system(descriptor_ >= 0, "write");
  ::fchmod(descriptor_, draft.st_mode & 0777);
}

void AtomicFile::commit() {
  require_system(::fsync(descriptor_) == 0, "write");
  require_system(::close(std::exchange(descriptor_, -1)) == 0, "write");
  require_system(::rename(draft_.c_str(), target_.c_str()) == 0, "replace");
  draft_.clear();
}

}  // namespace limpid::detail
