#include "interop/io/mapped_file.h"

#include "interop/io/file_errors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace limpid::detail {

FileBytes map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  require_system(descriptor >= 0, "open");
  const auto close = [](const int* open) { ::close(*open); };
  const std::unique_ptr<const int, decltype(close)> closer(&descriptor, close);

  struct stat status {};
  require_system(::fstat(descriptor, &status) == 0, "examine");
  require(S_ISREG(status.st_mode), "expected a regular file, got {}",
          S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) return {};

  // Few pages are ever written, so a file that is larger than memory must not count against it.
  void* data =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
  require_system(data != MAP_FAILED, "map");  // NOLINT(performance-no-int-to-ptr)
  return {{static_cast<const std::byte*>(data), size},
          std::shared_ptr<void>(data, [size](void* mapped) { ::munmap(mapped, size); })};
}

}  // namespace limpid::detail
