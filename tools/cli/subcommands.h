// The subcommands of `limpid`, each in a file of its own. Internal to the library.
//
// Each adds its options and a callback, which throws if it fails.
#pragma once

#include <CLI/CLI.hpp>

namespace limpid::command {

inline constexpr const char* kProgramFile = "A saved program, or a .pt2 file from PyTorch";

void add_bench(CLI::App& app);
void add_onnx(CLI::App& app);
void add_run(CLI::App& app);
void add_show(CLI::App& app);

}  // namespace limpid::command
