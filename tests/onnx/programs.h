// The programs that ONNX export is tried on, both by the tests and in ONNX Runtime.
#pragma once

#include <limpid/graph/export.h>

#include "check/table/sample.h"

namespace limpid::test {

struct Trial {
  std::string name;
  std::function<Tensors(const Tensors&)> function;
  /// The arguments of one call after another.
  std::vector<Tensors> calls;
  ExportOptions options = {};
  /// If set, changes the buffers before each call but the first, as a schedule does.
  std::function<void()> between_calls = nullptr;

  ExportedProgram exported() const { return export_program(function, calls[0], options); }
};

/// Control flow, state and training.
std::vector<Trial> program_trials();

/// Each is exported once, and called at several sizes.
std::vector<Trial> dynamic_trials();

/// Results that a runtime's own operators would get wrong: tiny values, long sums, large integers.
std::vector<Trial> numeric_trials();

/// The rows of the table of operators that take `dtype` and can be captured.
std::vector<Trial> operator_trials(DType dtype, int64_t side = kSmall);

/// Those rows in float32, with a side that is dynamic. Not all can be exported.
std::vector<Trial> dynamic_operator_trials();

}  // namespace limpid::test
