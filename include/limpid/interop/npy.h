// NumPy's files: one tensor as .npy, and named tensors as .npz.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/core/tensor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace limpid {

/// Reads versions 1 to 3, in either byte order, into newly allocated memory. An array in Fortran
/// order keeps its strides. uint16 is read as int32, and uint32 and uint64 as int64. Any other
/// unsupported dtype is an error that names it.
Tensor load_npy(const std::filesystem::path& path);

/// Replaces the file atomically; on an error the old file is intact. The tensor may have any
/// strides, and any dtype but bfloat16, which NumPy lacks.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Reads what `numpy.savez` or `numpy.savez_compressed` wrote, each array as `load_npy` does.
NamedTensors load_npz(const std::filesystem::path& path);
/// Reads just these arrays, so the others may be of any dtype.
NamedTensors load_npz(const std::filesystem::path& path, const std::vector<std::string>& names);

struct NpzOptions {
  /// As `numpy.savez_compressed`.
  bool compress = false;
};

/// Saves each tensor as `save_npy` does, in one archive.
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
              const NpzOptions& options = {});

}  // namespace limpid
