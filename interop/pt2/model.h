// A loaded .pt2 program. Internal to the library.
//
// Names are resolved when it is read: a value is a slot of its body's frame, and a node is a
// function of its operands' values. Each slot is set once, before it is read.
#pragma once

#include <limpid/core/named_tensors.h>
#include <limpid/dispatch/argument.h>
#include "interop/pt2/inputs.h"

namespace limpid::pt2 {

struct Body;
using Slot = std::size_t;

struct Operand {
  enum Kind : std::uint8_t { Constant, Value, Integers, Floats, Tensors, Graph };

  Kind kind = Constant;
  Argument constant;
  /// For a Value.
  Slot slot = 0;
  bool is_number = false;
  /// For a list.
  std::vector<Operand> items;
  std::shared_ptr<const Body> body;
  /// The parameter that the file gives it to. A higher-order operator's have no names.
  std::string name;
};

struct Node {
  std::string name;
  std::vector<Operand> operands;
  /// Takes the operands' values, which it may change.
  std::function<Arguments(Arguments&)> function;
  std::vector<Slot> results;
  /// The graphs that `function` calls.
  std::vector<std::shared_ptr<const Body>> bodies;

  /// How its results depend on the strides of operand 0.
  enum Strides : std::uint8_t {
    Ignores,   ///< They are fresh, whatever the strides.
    PassesOn,  ///< They may be views of it.
    Reads,     ///< The strides decide their values, or whether they are views.
  } strides = PassesOn;
  /// The values that no later node reads.
  std::vector<Slot> released;
};

struct Body {
  struct Value {
    std::string name;
    bool is_number = false;
    bool is_read = false;
    /// PyTorch's layout, as its dimensions from the outermost in. Empty unless a node depends on
    /// it.
    Dims order;
  };

  std::vector<Value> values;
  std::vector<Slot> inputs;
  std::vector<Node> nodes;
  std::vector<Operand> outputs;

  /// Works out when each value is released, and which ones need PyTorch's layout.
  void plan();
  Arguments operator()(Arguments arguments) const;
  std::string str(int indent = 0) const;
};

struct Model {
  struct Input {
    enum Kind : std::uint8_t { User, Parameter, Buffer, Constant, Token } kind;
    std::string name;
    /// Defined for the state.
    Tensor tensor;
  };

  Body body;
  /// One for each of the body's inputs.
  std::vector<Input> inputs;
  UserInputs user_inputs;
  /// The outputs that the caller gets.
  std::vector<std::size_t> results;
  /// Each is an output, and the input that it is the new value of.
  std::vector<std::pair<std::size_t, std::size_t>> mutations;
};

/// Where the thread's current call of a program has its tensors, and so where it makes new ones.
inline constinit thread_local Device call_device;

/// `tensor` if its dimensions lie densely in that order, or else a copy in which they do.
Tensor laid_out(const Tensor& tensor, const Dims& order);

/// A number as a 0-dim tensor, and None as an undefined one.
Tensor as_tensor(const Argument& value);

}  // namespace limpid::pt2
