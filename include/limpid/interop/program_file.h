// Saves an exported program to one file, which runs without the function's source code.
//
//   save_program("step.limpid", export_program(step, {batch}, {.parameters = parameters}));
//   const ExportedProgram loaded = load_program("step.limpid");
#pragma once

#include <limpid/graph/export.h>

#include <filesystem>

namespace limpid {

/// Replaces the file atomically; on an error the old file is intact. Closed-over tensors are saved
/// with their current values: each one's whole storage, its base and its `grad`, but not its
/// `grad_fn`. Throws if a backward pass would run a hook on one of them that is not in the graph.
void save_program(const std::filesystem::path& path, const ExportedProgram& program);

/// The program owns its tensors (see `state`), and does not need the file afterwards. Register any
/// custom operators that it uses first. Throws if the file is damaged.
ExportedProgram load_program(const std::filesystem::path& path);

using NamedPrograms = std::map<std::string, ExportedProgram>;

/// Several programs in one file. A tensor that they share is stored once, and is shared again when
/// they are loaded. The program of `save_program` has the name "main".
void save_programs(const std::filesystem::path& path, const NamedPrograms& programs);
NamedPrograms load_programs(const std::filesystem::path& path);

}  // namespace limpid
