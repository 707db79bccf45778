// Small programs that between them use every part of a saved program's file.
#pragma once

#include <limpid/graph/export.h>

namespace limpid::test {

/// Made anew on each call, with the same values.
std::map<std::string, ExportedProgram> sample_programs();

}  // namespace limpid::test
