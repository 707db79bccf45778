// The subcommands of `limpid`, each in a file of its own. Internal to the library.
//
// Each adds its options and a callback, which throws if it fails.
#pragma once

#include "tools/cli/invocation.h"

#include <CLI/CLI.hpp>

namespace limpid::command {

inline void add_file(CLI::App& command, Source& source) {
  command.add_option("FILE", source.file, "A saved program, or a .pt2 file from PyTorch")
      ->required();
  command.add_option("--program", source.name, "Its name, in a file of several");
}

/// The options of a subcommand that writes the program in another format.
void add_size_options(CLI::App& command, Source& source);
/// Throws if one of the files to be written is the source's own. Prints the dynamic sizes.
ExportedProgram load_for_conversion(const Source& source, const Paths& written);

void add_bench(CLI::App& app);
void add_convert(CLI::App& app);
void add_onnx(CLI::App& app);
void add_run(CLI::App& app);
void add_show(CLI::App& app);

}  // namespace limpid::command
