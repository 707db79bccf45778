// Runs a built example as its user would, or a part of one.
#pragma once

#include <support/run_program.h>

#include <functional>
#include <stdexcept>

namespace limpid::test {

inline Outcome run_example(const std::string& name, std::vector<std::string> arguments) {
  return run_program(EXAMPLES_FOLDER "/" + name, std::move(arguments));
}

inline std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no refusal";
}

}  // namespace limpid::test
