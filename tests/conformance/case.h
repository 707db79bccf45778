// A conformance case: a short program of operators called by name, and the inputs to run it on.
//
// A limpid::Error from the program is a refusal. Any other exception is the runner's own failure.
#pragma once

#include <limpid/limpid.h>

#include <functional>
#include <string>
#include <vector>

namespace limpid::conformance {

using Tensors = std::vector<Tensor>;
using Program = std::function<Tensors(const Tensors& inputs)>;

/// One argument of a step: a constant, or the tensors that have these names when the step runs.
struct Term {
  Argument constant;
  std::vector<std::string> names;  ///< An empty name stands for an absent tensor.
  bool is_list = false;
};

struct Step {
  std::string op;
  std::vector<Term> arguments;
  std::vector<std::string> results;
  bool no_grad = false;
};

struct Storage {
  DType dtype;
  std::vector<Scalar> data;
  bool requires_grad = false;
};

/// An input: a strided window on one of the storages.
struct Window {
  std::string name;
  std::size_t storage;
  Geometry geometry;
};

/// The tensors of one run.
struct Inputs {
  Tensors leaves;   ///< For each storage, the tensor that its gradient reaches.
  Tensors flats;    ///< For each storage, all its elements.
  Tensors windows;  ///< What the program is called with.
  bool has_gradients = false;
};

struct Case {
  std::string name;
  std::vector<Storage> storages;
  std::vector<Window> windows;
  std::vector<Step> steps;
  std::vector<std::string> outputs;
  /// Of the inputs, and of what factories make.
  Device device;

  Inputs make_inputs() const;
  /// The same layout, with every element changed: what a program is captured on.
  Inputs make_other_inputs() const;
  /// Refers to this case, which must outlive it.
  Program program() const;
};

/// Fills the leaves' gradients with those of a weighted sum of the outputs and the storages.
void run_backward(const Inputs& inputs, const Tensors& outputs);

}  // namespace limpid::conformance
