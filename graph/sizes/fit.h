// Finds an expression that gives a number's values at some points. Internal to the library.
//
// It is a guess, for the caller to verify at other points. Each one that is found becomes a term of
// later ones, so numbers are best fitted in the order in which the program makes them.
#pragma once

#include "graph/sizes/expression.h"

#include <deque>
#include <optional>

namespace limpid::sizes {

class Fitter {
 public:
  /// Positions among the points.
  using Rows = std::vector<std::size_t>;

  explicit Fitter(std::vector<Point> points);

  /// `values` has one for each point, all integers or all floats. Only those in `rows` count.
  std::optional<Expression> fit(std::span<const Scalar> values, const Rows& rows);

 private:
  using Column = std::vector<int64_t>;
  using Found = std::optional<Expression>;
  struct Term {
    Expression expression;
    Column values;
  };

  std::optional<Term> evaluated(const Expression& expression) const;
  Found checked(const Expression& expression, const Column& y, const Rows& rows) const;
  void learn(const Expression& expression);
  std::vector<const Term*> terms_and_guesses() const;

  Found integer(Column y, const Rows& rows, int depth);
  Found search(const Column& y, const Rows& rows, int depth);
  Found factored(const Column& y, const Rows& rows, int depth);
  Found linear(const Column& y, const Rows& rows, bool tries_products) const;
  Found stairs(const Column& y, const Rows& rows, const Term& term) const;
  Found clamped(const Column& y, const Rows& rows, int depth);
  Found periodic(const Column& y, const Rows& rows) const;
  Found quotient(const Column& y, const Rows& rows) const;
  Found wrapped(const Column& y, const Rows& rows) const;

  Found real(std::span<const Scalar> values, const Rows& rows);
  Found scaled(const Expression& shape, std::span<const Scalar> values, const Rows& rows) const;

  std::vector<Point> points_;
  /// The sizes, and then what has been found. A deque, since it grows during a search.
  std::deque<Term> terms_;
  /// Sums, differences and products of the sizes.
  std::vector<Term> guesses_;
  /// Each size less one, which is a likely bound for an index.
  std::vector<Term> last_indexes_;
};

}  // namespace limpid::sizes
