#include <limpid/interop/npy.h>

#include "interop/io/file_errors.h"
#include "interop/io/mapped_file.h"
#include "interop/npy_format.h"

namespace limpid {

Tensor load_npy(const std::filesystem::path& path) {
  return detail::naming_file("load_npy", path,
                             [&] { return detail::read_npy(detail::map_file(path).bytes); });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  detail::naming_file("save_npy", path, [&] { detail::write_npy(path, tensor); });
}

}  // namespace limpid
