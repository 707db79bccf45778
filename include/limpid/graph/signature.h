// What each input and output slot of a program's graph is.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace limpid {

enum class InputKind : std::uint8_t {
  User,       ///< A tensor among the function's arguments.
  Parameter,  ///< A closed-over tensor that the options name.
  Buffer,     ///< Likewise.
  Constant,   ///< Any other closed-over tensor. It is read anew on each call, and may be written.
  Generator,  ///< The calling thread's random state.
  Gradient,   ///< The `grad` that another input has.
  Storage,    ///< Flat memory that other inputs share, or that `as_strided` reaches.
  Saved,      ///< In a backward graph: a value of the forward one.
  Tangent,    ///< In a backward graph: the gradient of a result.
};

enum class OutputKind : std::uint8_t {
  User,           ///< A tensor that the function returns.
  UserMutation,   ///< The new value of a user input.
  StateMutation,  ///< The new value of any other input.
  Gradient,       ///< A new `grad`; in a backward graph, the gradient of an input.
  Storage,        ///< A value of which results are views.
  Saved,          ///< A value for the backward graph.
};

std::string_view name(InputKind kind);
std::string_view name(OutputKind kind);

struct Signature {
  struct Input {
    InputKind kind;
    std::string name;
    bool operator==(const Input&) const = default;
  };
  struct Output {
    OutputKind kind;
    /// For a new value or a gradient, the name of the tensor that it belongs to.
    std::string name;
    /// For a new value, the position of the input that it replaces.
    std::optional<std::size_t> input;
    bool operator==(const Output&) const = default;
  };

  /// One for each of the graph's slots, in order. User inputs and outputs come first.
  std::vector<Input> inputs;
  std::vector<Output> outputs;

  std::string str() const;
  bool operator==(const Signature&) const = default;
};

std::ostream& operator<<(std::ostream& stream, const Signature& signature);

}  // namespace limpid
