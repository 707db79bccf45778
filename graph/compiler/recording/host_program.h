// Compiles a record of CPU calls, for the built-in executor or a custom backend.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "graph/compiler/recording/recorded_program.h"

namespace limpid::recording {

/// Threads may run the program at once.
std::shared_ptr<const RecordedProgram> compile_for_host(const Record& record, Changes changes,
                                                        const CompileOptions& options);

}  // namespace limpid::recording
