// Python's arithmetic on numbers, with which a program computes and checks sizes. Internal to the
// library.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/scalar.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace limpid::pt2 {

struct NumberFunction {
  /// The last word of a node's target, as in "_operator.floordiv" or "torch.sym_max".
  std::string_view name;
  /// What SymPy calls it.
  std::string_view head;
  /// For an infix operator, Python's sign and how tightly it binds.
  std::string_view sign;
  int precedence;
  Scalar (*unary)(const Scalar&);
  Scalar (*binary)(const Scalar&, const Scalar&);

  /// A binary function folds any more operands from the left.
  Scalar operator()(std::span<const Scalar> operands) const;
};

/// By its name, with any module before it, or by its head. Null if there is none.
const NumberFunction* find_number_function(std::string_view name);

/// A formula over numbered variables, read from Python's source or SymPy's `srepr`.
class Expression {
 public:
  /// Numbers a variable such as "s0" or "L['x'].size()[1]"; gives none for an unknown one.
  using Lookup = detail::FunctionRef<std::optional<std::size_t>(std::string_view)>;

  /// Gives none for a formula with anything unknown in it.
  static std::optional<Expression> parse(std::string_view source, Lookup lookup);

  Scalar operator()(std::span<const int64_t> variables) const;
  std::vector<std::size_t> variables() const;
  std::string str(std::span<const std::string> names) const;

 private:
  class Parser;
  struct Term {
    const NumberFunction* function = nullptr;
    std::size_t operands = 0;
    std::optional<std::size_t> variable;
    Scalar constant;
  };

  /// In postfix order.
  std::vector<Term> terms_;
};

}  // namespace limpid::pt2
