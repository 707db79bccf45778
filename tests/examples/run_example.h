// Runs a built example as its user would.
#pragma once

#include <support/run_program.h>

namespace limpid::test {

inline Outcome run_example(const std::string& name, std::vector<std::string> arguments) {
  return run_program(EXAMPLES_FOLDER "/" + name, std::move(arguments));
}

}  // namespace limpid::test
