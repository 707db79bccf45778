#include <limpid/interop/program_file.h>

#include "interop/io/file_errors.h"
#include "interop/program/format.h"
#include "interop/safetensors/format.h"

namespace limpid {

void save_program(const std::filesystem::path& path, const ExportedProgram& program) {
  detail::naming_file("save_program", path,
                      [&] { detail::write_program(path, program.program()); });
}

ExportedProgram load_program(const std::filesystem::path& path) {
  return detail::naming_file("load_program", path, [&] {
    return ExportedProgram(
        detail::read_program(detail::read_safetensors(*detail::open_file(path))));
  });
}

}  // namespace limpid
