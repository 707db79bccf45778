// An .npz file: a zip archive with an entry "NAME.npy" for each array. Internal to the library.
// Errors here name neither file nor operator.
#pragma once

#include <limpid/core/named_tensors.h>
#include "interop/io/zip_archive.h"

namespace limpid::detail {

/// The names of the archive's arrays.
std::vector<std::string> array_names(const ZipArchive& archive);

NamedTensors read_npz(const ZipArchive& archive, const std::vector<std::string>& names);

}  // namespace limpid::detail
