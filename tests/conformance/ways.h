// The ways of running a program, all of which must give eager mode's result.
#pragma once

#include <optional>
#include <set>

#include "case.h"

namespace limpid::conformance {

struct Outcome {
  Tensors outputs;
  /// For a way that promises a pure program: the names of the operators in it.
  std::optional<std::set<std::string>> ops;
};

/// Runs the case's program on `inputs`.
struct Way {
  std::function<Outcome(const Case& test, const Tensors& inputs)> run;
  /// Where the case's tensors are to be.
  Device (*device)() = [] { return kCPU; };
};

/// Runs the case, and any backward pass, and gives the line of JSON that says what came of it.
std::string answer(const Case& test, const Way& way);

/// The way that a command line's one argument names. Otherwise prints the usage and exits.
Way chosen_way(int argc, char** argv);

/// Exits, so that nothing can take the fault for a refusal.
[[noreturn]] void abandon(const std::string& fault);

}  // namespace limpid::conformance
