#include <limpid/interop/program_file.h>

#include "interop/io/file_errors.h"
#include "interop/program/format.h"
#include "interop/safetensors/format.h"

namespace limpid {

void save_program(const std::filesystem::path& path, const ExportedProgram& program) {
  detail::naming_file("save_program", path, [&] {
    detail::write_programs(path, {{"main", program}});
  });
}

ExportedProgram load_program(const std::filesystem::path& path) {
  return detail::naming_file("load_program", path, [&] {
    return detail::read_program(detail::read_safetensors(*detail::open_file(path)));
  });
}

void save_programs(const std::filesystem::path& path, const NamedPrograms& programs) {
  detail::naming_file("save_programs", path, [&] { detail::write_programs(path, programs); });
}

NamedPrograms load_programs(const std::filesystem::path& path) {
  return detail::naming_file("load_programs", path, [&] {
    return detail::read_programs(detail::read_safetensors(*detail::open_file(path)));
  });
}

}  // namespace limpid
