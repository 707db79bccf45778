// One .npy file. Internal to the library.
//
// The file is a magic string, a version, the header's length, the header, and the elements. The
// header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
// Errors here name neither file nor operator.
#pragma once

#include <limpid/core/tensor.h>

#include <filesystem>

namespace limpid::detail {

/// Takes any bytes at all: what does not start with a whole array is refused.
Tensor read_npy(std::span<const std::byte> bytes);

void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace limpid::detail
