// A program's file of either kind, with tensors to call it on. Internal to the library.
#pragma once

#include <limpid/interop/program_file.h>
#include <limpid/interop/pt2.h>

namespace limpid::command {

using Tensors = std::vector<Tensor>;
using Paths = std::vector<std::string>;

/// Whether the file is for `load_pt2` rather than `load_program`.
bool is_pt2(const std::string& file);

/// What to do for an input that no file has.
enum class IfAbsent : std::uint8_t { Refuse, UseZeros };

/// Where a program is, and what to call it on.
struct Source {
  std::string file;
  /// In a file of several.
  std::string name;
  /// Safetensors files, with the arguments and any new values for the state.
  Paths inputs;
  /// For the sizes that a .pt2 file leaves unbounded.
  int64_t max_size = 1024;
  bool has_example_sizes = false;
};

NamedPrograms load_all(const std::string& file);

/// The program as a pure graph; a .pt2 one is exported for inference. It keeps its dynamic sizes
/// unless the source fixes them, at those of its inputs or of the example.
ExportedProgram load_snapshot(const Source& source);

struct Invocation {
  Invocation(const Source& source, IfAbsent if_absent);

  /// Each calls the program once.
  std::function<Tensors()> eager, compiled;
  /// The mode to call it in.
  bool grad_enabled = false;
  /// The tensors that a call may write and a later one read.
  Tensors variables;
  /// After a call: its results as "output0" and so on, and all else that it changed.
  std::function<NamedTensors(const Tensors& results)> outputs;
};

}  // namespace limpid::command
