// Arithmetic on a program's dynamic sizes. Internal to the library.
#pragma once

#include <limpid/core/dims.h>
#include <limpid/core/scalar.h>

#include <span>
#include <string>
#include <vector>

namespace limpid::sizes {

/// A value for each dynamic size, in order.
using Point = Dims;

class Expression {
 public:
  /// On integers the first seven give integers, and round down. The rest give floats.
  enum class Op : std::uint8_t {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Remainder,
    Min,
    Max,
    Divide,
    Sqrt,
    Log,
    Number,
    Size
  };
  struct Term {
    Op op;
    /// The number, or the size's position.
    Scalar number;
    bool operator==(const Term&) const = default;
  };

  Expression(const Scalar& number) : terms_{{Op::Number, number}} {}
  Expression(Op op, const Expression& operand);
  Expression(const Expression& a, Op op, const Expression& b);
  static Expression size(std::size_t position);
  /// Throws unless the terms, in postfix order, are one expression over so many sizes.
  static Expression from_terms(std::vector<Term> terms, std::size_t sizes);

  /// Throws on an overflow, or an integer division by zero.
  Scalar operator()(const Point& point) const;
  /// "4 * ((height + 1) // 2)"
  std::string str(std::span<const std::string> names) const;
  const std::vector<Term>& terms() const { return terms_; }
  bool operator==(const Expression&) const = default;

  static int arity(Op op) { return op >= Op::Number ? 0 : op >= Op::Sqrt ? 1 : 2; }

  /// Evaluates with any type of value: `apply(term, operands)` gives that of each term.
  template <class T, class Apply>
  T fold(const Apply& apply) const {
    detail::SmallVector<T, 8> stack;
    for (const Term& term : terms_) {
      const int count = arity(term.op);
      T value = apply(term, std::span<const T>(stack).last(count));
      stack.resize(stack.size() - count);
      stack.push_back(std::move(value));
    }
    return stack.back();
  }

 private:
  std::vector<Term> terms_;
};

/// An expression, and the places in a list of numbers that it gives.
struct Formula {
  Expression expression;
  std::vector<std::uint32_t> positions;
};

/// Whether a formula's value is that of a traced number. Floats may differ by rounding, since
/// `1.0 / a / b` is not quite `1.0 / (a * b)`.
bool agrees(const Scalar& computed, const Scalar& traced);

}  // namespace limpid::sizes
