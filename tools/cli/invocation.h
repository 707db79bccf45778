// A program's file of either kind, with tensors to call it on. Internal to the library.
#pragma once

#include <limpid/graph/export.h>
#include <limpid/interop/pt2.h>

namespace limpid::command {

using Tensors = std::vector<Tensor>;
using Paths = std::vector<std::string>;

/// Whether the file is for `load_pt2` rather than `load_program`.
bool is_pt2(const std::string& file);

/// What to do for an input that no file has.
enum class IfAbsent : std::uint8_t { Refuse, UseZeros };

/// The program as a pure graph. A .pt2 one is exported for inference, at the sizes of `inputs` or
/// else of its own example.
ExportedProgram load_snapshot(const std::string& file, const Paths& inputs);

struct Invocation {
  /// `inputs` are safetensors files, with the arguments and any new values for the state.
  Invocation(const std::string& file, const Paths& inputs, IfAbsent if_absent);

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
