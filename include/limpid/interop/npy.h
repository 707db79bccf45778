// One tensor in NumPy's .npy format.
#pragma once

#include <limpid/core/tensor.h>

#include <filesystem>

namespace limpid {

/// Reads versions 1 to 3, in either byte order, into memory of the tensor's own. An array in
/// Fortran order keeps its strides. A dtype that limpid lacks is refused by name.
Tensor load_npy(const std::filesystem::path& path);

/// Replaces the file at once, or else throws and leaves it whole. The tensor may have any strides,
/// and any dtype but bfloat16, which NumPy lacks.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace limpid
