// A random program as data, so that it can be run in several ways, shrunk and printed.
//
// Variables are numbered through the whole program, and each is set by one step. A variable whose
// step is gone or was refused is an undefined tensor, so that a program with any step cut out runs.
#pragma once

#include "trial.h"

namespace limpid::fuzz {

using Variable = int;
using Variables = std::vector<Variable>;

struct Expression;
struct Step;

/// A function, which closes over the variables around it. A block has only steps, and its variables
/// are those of the function that it is in.
struct Body {
  Variables parameters;
  std::vector<Step> steps;
  Variables results;
};

/// What an expression takes beside tensors and bodies.
struct Numbers {
  int64_t i = 0, j = 0, k = 0;
  Dims dims, strides;
  DType dtype = kFloat64;
  /// Of a row in the table of operators.
  std::string_view name;
};

struct Step {
  const Expression* expression;
  Variables operands, results;
  Numbers numbers;
  std::vector<Body> bodies;
};

struct Program {
  std::vector<Step> steps;
  Variable variable_count = 0;
  /// Whether it may depend on C++ state or read elements, which no capture follows.
  bool has_state = false;
  /// Whether its tensors may have thousands of elements.
  bool is_large = false;

  /// Refers to this program.
  Script script() const;
  /// A GoogleTest case that expects the way to agree with eager mode.
  std::string as_test(std::string_view name, Way way) const;
};

/// The variables of a running program.
class Machine {
 public:
  explicit Machine(Trial& trial) : trial(trial) {}

  /// Runs the step, but leaves its results to the caller.
  Tensors evaluate(const Step& step);
  void run(const Step& step);
  void run(const std::vector<Step>& steps);
  Tensors call(const Body& function, const Tensors& arguments);
  /// Lets go of the variables that a function or its blocks have set.
  void forget(const Body& body);

  Trial& trial;
  Tensors variables;
  /// The function under test.
  Function wrapped = [](const Tensors&) { return Tensors(); };
};

/// The program of this seed, on any machine.
Program generate(std::uint64_t seed);

/// A program that is no longer and still `fails`, and that no single cut leaves failing.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace limpid::fuzz
