// One safetensors file, for the formats that are built on it. Internal to the library.
//
// The file is the header's length in 8 bytes, a JSON header, and the tensors' bytes with no gap or
// overlap. The header gives each tensor's dtype, shape and range of bytes, and has under
// "__metadata__" any strings that the writer adds. Errors here name neither file nor operator.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/named_tensors.h>
#include <limpid/interop/safetensors.h>
#include "interop/io/byte_reader.h"

namespace limpid::detail {

/// The format's own limit. An index file has it too.
inline constexpr std::size_t kMaxSafetensorsHeader = 100'000'000;

/// Takes any bytes at all: what is not a whole and consistent file is refused.
Safetensors read_safetensors(ByteReader& file, bool skip_unsupported = false);

/// Writes the tensors, the metadata and the record of ties, with the `stored_dtypes` that fit.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);
void write_safetensors(const Safetensors& contents, FunctionRef<void(std::string_view)> write);

}  // namespace limpid::detail
