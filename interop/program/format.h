// The saved-program file; see docs/programs.md. Internal to the library.
//
// It is a safetensors file of bytes: a JSON description (record.h) and one entry for each storage.
// Errors here name neither file nor operator.
#pragma once

#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include "graph/program/program.h"

namespace limpid::detail {

inline constexpr int kProgramFormatVersion = 2;

/// The key in the metadata of what `program_checksum` gives. Version 1 has none.
inline constexpr const char* kChecksumKey = "limpid.crc32";

/// The CRC-32 of the description and then each storage, in hexadecimal.
std::string program_checksum(const NamedTensors& entries);

/// Takes any contents at all: what is not a whole and consistent program is refused. The entries
/// become the program's storages.
NamedPrograms read_programs(const Safetensors& contents);
/// Also refuses a file of several.
ExportedProgram read_program(const Safetensors& contents);

void write_programs(const std::filesystem::path& path, const NamedPrograms& programs);

}  // namespace limpid::detail
