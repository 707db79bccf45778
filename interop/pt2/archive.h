// Reads the entries of a .pt2 archive. Internal to the library.
#pragma once

#include "interop/io/zip_archive.h"
#include "interop/pt2/model.h"

namespace limpid::pt2 {

/// Opens an entry by its name beneath the archive's root folder, or gives null if there is none.
using OpenEntry = detail::FunctionRef<std::unique_ptr<detail::ByteReader>(const std::string&)>;

/// Errors here name neither file nor operator.
Model read_model(OpenEntry open, const std::string& name = "model");
/// Tells PyTorch's other files from an exported program, and says how to get one.
Model read_model(const detail::ZipArchive& archive, std::size_t file_size);

}  // namespace limpid::pt2
