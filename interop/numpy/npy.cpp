#include <limpid/interop/npy.h>

#include "interop/io/file_errors.h"
#include "interop/io/tensor_bytes.h"
#include "interop/numpy/format.h"

namespace limpid {

Tensor load_npy(const std::filesystem::path& path) {
  return detail::naming_file("load_npy", path,
                             [&] { return detail::read_npy(*detail::open_file(path)); });
}

void save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  detail::naming_file("save_npy", path, [&] {
    const detail::NpyArray array = detail::npy_array(tensor);
    detail::AtomicFile file(path);
    file.write(array.header);
    detail::write_elements(file, array.elements);
    file.commit();
  });
}

}  // namespace limpid
