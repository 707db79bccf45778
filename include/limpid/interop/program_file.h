// An exported program in one file, which a process with none of the function's code can run.
//
//   save_program("step.limpid", export_program(step, {batch}, {.parameters = parameters}));
//   const ExportedProgram loaded = load_program("step.limpid");
#pragma once

#include <limpid/graph/export.h>

#include <filesystem>

namespace limpid {

/// Replaces the file at once, or else throws and leaves it whole. The tensors that the program
/// closes over go with it as they are now: each one's whole storage, its base and its `grad`, but
/// not the history that it was computed by. A program is refused if a backward pass would run a
/// hook on one of them that is not in its graph.
void save_program(const std::filesystem::path& path, const ExportedProgram& program);

/// The program has tensors of its own, which `state` gives, and no further need of the file. Any
/// custom operator in it must be registered first. A damaged file is refused.
ExportedProgram load_program(const std::filesystem::path& path);

}  // namespace limpid
