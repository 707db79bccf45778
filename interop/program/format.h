// The saved-program file; see docs/programs.md. Internal to the library.
//
// It is a safetensors file of bytes: a JSON description (record.h) and one entry for each storage.
// Errors here name neither file nor operator.
#pragma once

#include "graph/program/program.h"
#include "interop/io/mapped_file.h"

namespace limpid::detail {

inline constexpr int kProgramFormatVersion = 1;

/// Takes any bytes at all: what is not a whole and consistent program is refused.
Program read_program(const FileBytes& file);

void write_program(const std::filesystem::path& path, const Program& program);

}  // namespace limpid::detail
