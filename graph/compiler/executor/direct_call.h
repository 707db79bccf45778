// A call of a compiled program that needs no epilogue: it writes its inputs in place, and returns
// only tensors of its own making that have no history. Internal to the library.
//
// This is a short cut past `bind` and `RunnableProgram::call`. It takes only calls that they would
// accept, and leaves every other to them.
#pragma once

#include "graph/compiler/executor/executor.h"
#include "graph/program/program.h"

namespace limpid::exec {

class DirectCall {
 public:
  /// Whether the program is such a one, given the executor of its forward graph.
  static bool serves(const detail::Program& program, const Executor& executor);

  /// Both must outlive this.
  DirectCall(const detail::Program& program, const Executor& executor)
      : program_(&program), executor_(&executor) {}

  /// Returns whether it took the call. If not, it has done nothing.
  bool operator()(Operands arguments, Results& returned) const;

 private:
  const detail::Program* program_;
  const Executor* executor_;
};

}  // namespace limpid::exec
