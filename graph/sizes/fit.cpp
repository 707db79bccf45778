#include "graph/sizes/fit.h"

#include "core/check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace limpid::sizes {
namespace {

using Op = Expression::Op;
using Rows = Fitter::Rows;
using Column = std::vector<int64_t>;
__extension__ using Wide = __int128;

/// Larger numbers are left alone, so that sums of a few need no check for overflow.
constexpr int64_t kLargest = int64_t{1} << 56;
constexpr int kDeepest = 4;

Expression times(int64_t factor, const Expression& x) {
  return factor == 1 ? x : Expression(Scalar(factor), Op::Multiply, x);
}

Expression plus(const Expression& x, int64_t number) {
  if (number == 0) return x;
  return {x, number > 0 ? Op::Add : Op::Subtract, Scalar(std::abs(number))};
}

Expression affine(int64_t factor, const Expression& x, int64_t number) {
  if (factor < 0 && number > 0) return {Scalar(number), Op::Subtract, times(-factor, x)};
  return plus(times(factor, x), number);
}

template <class Test>
bool all(const Rows& rows, const Test& test) {
  return std::all_of(rows.begin(), rows.end(), test);
}

// The rows at which the column is least and greatest.
std::pair<std::size_t, std::size_t> ends_of(const Column& x, const Rows& rows) {
  const auto [least, greatest] = std::minmax_element(
      rows.begin(), rows.end(), [&](std::size_t a, std::size_t b) { return x[a] < x[b]; });
  return {*least, *greatest};
}

// Gaussian elimination modulo a prime, which is exact and finds any small integer coefficients.
class Span {
 public:
  /// A column, followed by the coefficients of the basis columns that have been taken from it.
  using Vector = std::vector<std::uint64_t>;

  explicit Span(const Rows& rows) : rows_(rows) {}

  Vector reduced(const Column& x) const {
    Vector rest(2 * rows_.size() + 1);
    for (std::size_t i = 0; i < rows_.size(); ++i)
      rest[i] = (x[rows_[i]] % kPrime + kPrime) % kPrime;
    for (const auto& [pivot, base] : basis_) {
      const std::uint64_t factor = rest[pivot];
      if (factor == 0) continue;
      for (std::size_t i = 0; i < rows_.size() + basis_.size(); ++i) {
        rest[i] = (rest[i] + kPrime - multiply(factor, base[i])) % kPrime;
      }
    }
    return rest;
  }

  /// False if the column is a combination of those that are here.
  bool add(const Column& x) {
    Vector rest = reduced(x);
    const std::size_t pivot = first_nonzero(rest);
    if (pivot == rows_.size()) return false;
    rest[rows_.size() + basis_.size()] = 1;
    const std::uint64_t scale = inverse(rest[pivot]);
    for (std::uint64_t& each : rest) each = multiply(each, scale);
    basis_.emplace_back(pivot, std::move(rest));
    return true;
  }

  /// Whether adding the column behind `b` would bring in the one behind `a`. Both are `reduced`.
  bool are_parallel(const Vector& a, const Vector& b) const {
    const std::size_t pivot = first_nonzero(b);
    for (std::size_t i = 0; i < rows_.size() && pivot < rows_.size(); ++i) {
      if (multiply(a[i], b[pivot]) != multiply(b[i], a[pivot])) return false;
    }
    return pivot < rows_.size();
  }

  /// The coefficients of the columns, in the order in which they were added.
  std::optional<Column> solve(const Column& y) const {
    const Vector rest = reduced(y);
    if (first_nonzero(rest) < rows_.size()) return {};
    Column factors;
    for (std::size_t i = 0; i < basis_.size(); ++i) {
      const auto negated = static_cast<int64_t>(rest[rows_.size() + i]);
      factors.push_back(negated > kPrime / 2 ? kPrime - negated : -negated);
      if (std::abs(factors.back()) > int64_t{1} << 40) return {};
    }
    return factors;
  }

 private:
  static constexpr int64_t kPrime = (int64_t{1} << 61) - 1;

  static std::uint64_t multiply(std::uint64_t a, std::uint64_t b) { return Wide{a} * b % kPrime; }
  static std::uint64_t inverse(std::uint64_t x) {
    std::uint64_t power = 1;
    for (std::uint64_t bits = kPrime - 2; bits != 0; bits /= 2, x = multiply(x, x)) {
      if (bits % 2 == 1) power = multiply(power, x);
    }
    return power;
  }
  std::size_t first_nonzero(const Vector& x) const {
    std::size_t i = 0;
    while (i < rows_.size() && x[i] == 0) ++i;
    return i;
  }

  const Rows& rows_;
  std::vector<std::pair<std::size_t, Vector>> basis_;
};

// A b such that z = (p * t + b) // c. Rounding down or up is likelier than anything between.
std::optional<int64_t> stair_offset(const Column& z, const Column& t, const Rows& rows, int64_t p,
                                    int64_t c) {
  Wide low = -kLargest, high = kLargest;
  for (const std::size_t row : rows) {
    const Wide least = Wide{c} * z[row] - Wide{p} * t[row];
    low = std::max(low, least);
    high = std::min(high, least + c - 1);
    if (low > high) return {};
  }
  const auto first = static_cast<int64_t>(low), multiple = first + ((-first % c) + c) % c;
  return multiple <= high ? multiple : multiple - 1 <= high ? multiple - 1 : first;
}

double rounded(double number, int digits) {
  return std::strtod(text("{:.{}g}", number, digits).c_str(), nullptr);
}

}  // namespace

Fitter::Fitter(std::vector<Point> points) : points_(std::move(points)) {
  const std::size_t count = points_[0].size();
  const auto guess = [&](const Expression& expression) {
    if (auto term = evaluated(expression)) guesses_.push_back(std::move(*term));
  };
  for (std::size_t i = 0; i < count; ++i) {
    learn(Expression::size(i));
    if (auto last = evaluated(plus(Expression::size(i), -1)))
      last_indexes_.push_back(std::move(*last));
  }
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = i; j < count; ++j) {
      guess({Expression::size(i), Op::Multiply, Expression::size(j)});
      if (i == j) continue;
      guess({Expression::size(i), Op::Add, Expression::size(j)});
      guess({Expression::size(i), Op::Subtract, Expression::size(j)});
    }
  }
}

std::optional<Fitter::Term> Fitter::evaluated(const Expression& expression) const try {
  Term term{expression};
  for (const Point& point : points_) {
    const int64_t value = term.values.emplace_back(expression(point).to<int64_t>());
    if (value < -kLargest || value > kLargest) return {};
  }
  return term;
} catch (const Error&) {
  return {};
}

Fitter::Found Fitter::checked(const Expression& expression, const Column& y,
                              const Rows& rows) const {
  const std::optional<Term> term = evaluated(expression);
  const bool fits = term && all(rows, [&](std::size_t row) { return term->values[row] == y[row]; });
  return fits ? Found(expression) : Found();
}

void Fitter::learn(const Expression& expression) {
  std::optional<Term> term = evaluated(expression);
  if (!term || std::ranges::count(term->values, term->values[0]) == std::ssize(points_)) return;
  if (std::ranges::count(terms_, term->values, &Term::values) == 0)
    terms_.push_back(std::move(*term));
}

std::vector<const Fitter::Term*> Fitter::terms_and_guesses() const {
  std::vector<const Term*> both;
  for (const Term& term : terms_) both.push_back(&term);
  for (const Term& term : guesses_) both.push_back(&term);
  return both;
}

std::optional<Expression> Fitter::fit(std::span<const Scalar> values, const Rows& rows) {
  if (all(rows, [&](std::size_t row) { return values[row] == values[rows[0]]; })) {
    return values[rows[0]];
  }
  if (values[0].is_floating()) return real(values, rows);
  Column y(values.size());
  for (const std::size_t row : rows) {
    y[row] = values[row].to<int64_t>();
    if (y[row] < -kLargest || y[row] > kLargest) return {};
  }
  return integer(std::move(y), rows, kDeepest);
}

// Takes out any common factor, and keeps the rest as a term.
Fitter::Found Fitter::integer(Column y, const Rows& rows, int depth) {
  if (all(rows, [&](std::size_t row) { return y[row] == y[rows[0]]; })) return Scalar(y[rows[0]]);
  int64_t factor = 0;
  for (const std::size_t row : rows) factor = std::gcd(factor, y[row]);
  for (const std::size_t row : rows) y[row] /= factor;
  if (Found found = search(y, rows, depth)) {
    if (depth == kDeepest || rows.size() == points_.size()) learn(*found);
    return times(factor, *found);
  }
  // A size may itself be a multiple, as with a step of 4.
  for (const std::size_t row : rows) y[row] *= factor;
  return factor > 1 ? linear(y, rows, false) : Found();
}

// From the simplest kind of expression to the least likely.
Fitter::Found Fitter::search(const Column& y, const Rows& rows, int depth) {
  const std::vector<const Term*> terms = terms_and_guesses();
  for (const Term* term : terms) {
    const Column& t = term->values;
    const auto [low, high] = ends_of(t, rows);
    if (t[low] == t[high] || (y[high] - y[low]) % (t[high] - t[low]) != 0) continue;
    const int64_t slope = (y[high] - y[low]) / (t[high] - t[low]);
    const Wide base = y[low] - Wide{slope} * t[low];
    if (all(rows, [&](std::size_t row) { return Wide{slope} * t[row] + base == y[row]; })) {
      return checked(affine(slope, term->expression, static_cast<int64_t>(base)), y, rows);
    }
  }
  if (Found found = factored(y, rows, depth)) return found;
  if (Found found = linear(y, rows, false)) return found;
  for (const Term* term : terms) {
    if (Found found = stairs(y, rows, *term)) return found;
  }
  if (Found found = clamped(y, rows, depth)) return found;
  if (Found found = periodic(y, rows)) return found;
  if (Found found = quotient(y, rows)) return found;
  if (Found found = wrapped(y, rows)) return found;
  return depth == kDeepest ? linear(y, rows, true) : Found();
}

Fitter::Found Fitter::factored(const Column& y, const Rows& rows, int depth) {
  for (std::size_t i = 0, count = depth > 0 ? terms_.size() : 0; i < count; ++i) {
    const Column& t = terms_[i].values;
    Rows nonzero;
    Column rest(y.size());
    const bool divides = all(rows, [&](std::size_t row) {
      if (t[row] == 0) return y[row] == 0;
      nonzero.push_back(row);
      rest[row] = y[row] / t[row];
      return y[row] % t[row] == 0;
    });
    if (!divides || nonzero.empty() || rest == y) continue;
    if (const Found other = integer(rest, nonzero, depth - 1)) {
      return checked({terms_[i].expression, Op::Multiply, *other}, y, rows);
    }
  }
  return {};
}

// A sum of multiples of terms, and perhaps of one product of two.
Fitter::Found Fitter::linear(const Column& y, const Rows& rows, bool tries_products) const {
  Span span(rows);
  span.add(Column(y.size(), 1));
  std::vector<Expression> parts;
  // With as many unknowns as rows, anything would fit.
  const std::size_t most = rows.size() > 8 ? rows.size() * 2 / 3 : rows.size() - 1;
  for (const Term* term : terms_and_guesses()) {
    if (parts.size() + 1 < most && span.add(term->values)) parts.push_back(term->expression);
  }
  const Span::Vector rest = span.reduced(y);
  const auto add_product = [&] {
    for (std::size_t i = 0; i < terms_.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const auto product = evaluated({terms_[j].expression, Op::Multiply, terms_[i].expression});
        if (!product || !span.are_parallel(rest, span.reduced(product->values))) continue;
        span.add(product->values);
        return parts.push_back(product->expression);
      }
    }
  };
  if (tries_products && parts.size() + 2 < rows.size()) add_product();
  const std::optional<Column> factors = span.solve(y);
  if (!factors) return {};
  Found sum;
  for (const bool adds : {true, false}) {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const int64_t factor = (*factors)[i + 1];
      if (factor == 0 || (factor > 0) != adds) continue;
      sum = sum ? Expression(*sum, adds ? Op::Add : Op::Subtract, times(std::abs(factor), parts[i]))
                : times(factor, parts[i]);
    }
  }
  return sum ? checked(plus(*sum, (*factors)[0]), y, rows) : Found();
}

// height * ((p * term + b) // c) + base
Fitter::Found Fitter::stairs(const Column& y, const Rows& rows, const Term& term) const {
  const Column& t = term.values;
  const auto [low, high] = ends_of(t, rows);
  if (t[low] == t[high] || y[low] == y[high]) return {};
  int64_t height = 0;
  for (const std::size_t row : rows) height = std::gcd(height, y[row] - y[low]);
  if (y[high] < y[low]) height = -height;
  const int64_t base = y[low] % height;
  Column z(y.size());
  for (const std::size_t row : rows) z[row] = (y[row] - base) / height;
  const auto attempt = [&](int64_t p, int64_t c) -> Found {
    const std::optional<int64_t> b = p > 0 ? stair_offset(z, t, rows, p, c) : std::nullopt;
    if (!b) return {};
    const Expression steps(affine(p, term.expression, *b), Op::FloorDivide, Scalar(c));
    return checked(affine(height, steps, base), y, rows);
  };
  const double slope =
      static_cast<double>(z[high] - z[low]) / static_cast<double>(t[high] - t[low]);
  // One step would fit any branch on a size, and a wide one any few points.
  const int64_t widest = std::min<int64_t>(t[high] - t[low] + 1, 4096);
  Found found;
  for (int64_t c = 2; c <= widest && !found; c *= 2) found = attempt(1, c);
  for (int64_t c = 3; c <= widest && !found; ++c) found = attempt(1, c);
  for (int64_t c = 2; c <= std::min<int64_t>(widest / 2, 100) && !found; ++c) {
    found = attempt(std::llround(slope * static_cast<double>(c)), c);
  }
  return found;
}

// The minimum or maximum of a bound and of what fits the rows that do not reach the bound.
Fitter::Found Fitter::clamped(const Column& y, const Rows& rows, int depth) {
  if (depth < 2) return {};
  const auto [low, high] = ends_of(y, rows);
  for (const Op op : {Op::Min, Op::Max}) {
    const int64_t extreme = y[op == Op::Min ? high : low];
    const Term constant{Scalar(extreme), Column(y.size(), extreme)};
    std::vector<const Term*> bounds = terms_and_guesses();
    bounds.insert(bounds.begin(), &constant);
    for (const Term& last : last_indexes_) bounds.push_back(&last);
    for (const Term* bound : bounds) {
      Rows free;
      const bool holds = all(rows, [&](std::size_t row) {
        if (y[row] != bound->values[row]) free.push_back(row);
        return op == Op::Min ? y[row] <= bound->values[row] : y[row] >= bound->values[row];
      });
      if (!holds || free.empty() || free.size() == rows.size()) continue;
      const Found other = integer(y, free, depth - 2);
      if (!other) continue;
      if (Found found = checked({*other, op, bound->expression}, y, rows)) return found;
    }
  }
  return {};
}

// A remainder, or what pads a size to a multiple: (b + term) % c or (b - term) % c.
Fitter::Found Fitter::periodic(const Column& y, const Rows& rows) const {
  const int64_t least = y[ends_of(y, rows).first], greatest = y[ends_of(y, rows).second];
  for (const Term* term : terms_and_guesses()) {
    for (const int64_t sign : {1, -1}) {
      const auto gap = [&](std::size_t row) { return y[row] - sign * term->values[row]; };
      int64_t period = 0;
      for (const std::size_t row : rows) period = std::gcd(period, gap(row) - gap(rows[0]));
      if (period <= greatest - least) continue;
      const int64_t base = least >= 0 && greatest < period ? 0 : least;
      const int64_t shift = ((gap(rows[0]) - base) % period + period) % period;
      const Expression cycle(affine(sign, term->expression, shift), Op::Remainder, Scalar(period));
      if (Found found = checked(plus(cycle, base), y, rows)) return found;
    }
  }
  return {};
}

// A term or a number, divided by a term.
Fitter::Found Fitter::quotient(const Column& y, const Rows& rows) const {
  for (const Term& divisor : terms_) {
    const Column& t = divisor.values;
    if (!all(rows, [&](std::size_t row) { return t[row] > 0; })) continue;
    Wide least = 0;
    for (const std::size_t row : rows) least = std::max(least, Wide{y[row]} * t[row]);
    const auto number = static_cast<int64_t>(std::min<Wide>(least, kLargest));
    const Term constant{Scalar(number), Column(y.size(), number)};
    std::vector<const Term*> dividends = terms_and_guesses();
    dividends.push_back(&constant);
    for (const Term* dividend : dividends) {
      const Column& u = dividend->values;
      const Expression& top = dividend->expression;
      if (all(rows, [&](std::size_t row) { return u[row] / t[row] == y[row]; })) {
        return checked({top, Op::FloorDivide, divisor.expression}, y, rows);
      }
      if (all(rows, [&](std::size_t row) { return (u[row] + t[row] - 1) / t[row] == y[row]; })) {
        const Expression padded = plus({top, Op::Add, divisor.expression}, -1);
        return checked({padded, Op::FloorDivide, divisor.expression}, y, rows);
      }
    }
  }
  return {};
}

// A term or a number, or its negative, modulo a term; or what that leaves of the term. `roll` cuts
// at such a place.
Fitter::Found Fitter::wrapped(const Column& y, const Rows& rows) const {
  for (const Term& divisor : terms_) {
    const Column& t = divisor.values;
    if (!all(rows, [&](std::size_t row) { return t[row] > 0 && 0 <= y[row] && y[row] <= t[row]; }))
      continue;
    const std::size_t widest = ends_of(t, rows).second;
    std::vector<const Term*> dividends = terms_and_guesses();
    const int64_t ahead = y[widest], behind = t[widest] - ahead;
    const Term numbers[]{{Scalar(ahead), Column(y.size(), ahead)},
                         {Scalar(behind), Column(y.size(), behind)}};
    for (const Term& number : numbers) dividends.push_back(&number);
    for (const Term* dividend : dividends) {
      for (const int64_t sign : {1, -1}) {
        const auto left = [&](std::size_t row) {
          return (sign * dividend->values[row] % t[row] + t[row]) % t[row];
        };
        const bool is_left = all(rows, [&](std::size_t row) { return y[row] == left(row); });
        if (!is_left && !all(rows, [&](std::size_t row) { return y[row] == t[row] - left(row); }))
          continue;
        const Expression place(times(sign, dividend->expression), Op::Remainder,
                               divisor.expression);
        return checked(is_left ? place : Expression(divisor.expression, Op::Subtract, place), y,
                       rows);
      }
    }
  }
  return {};
}

Fitter::Found Fitter::real(std::span<const Scalar> values, const Rows& rows) {
  // The integer beneath, as in sqrt(2 * n + 1), may be new.
  for (const double power : {1.0, -1.0, 2.0, -2.0}) {
    Column whole(values.size());
    const bool is_whole = all(rows, [&](std::size_t row) {
      const double x = std::pow(values[row].toDouble(), power);
      if (!(std::abs(x) < 0x1p40)) return false;
      whole[row] = std::llround(x);
      return std::abs(x - std::round(x)) <= std::min(1e-6 * std::abs(x), 0.1);
    });
    if (is_whole && integer(whole, rows, kDeepest)) break;
  }
  const Expression one(1.0);
  std::vector<Expression> shapes;
  for (const Term* term : terms_and_guesses()) {
    const Expression &t = term->expression, root(Op::Sqrt, t);
    shapes.insert(shapes.end(), {t,
                                 {one, Op::Divide, t},
                                 root,
                                 {one, Op::Divide, root},
                                 {Op::Log, t},
                                 {one, Op::Divide, plus(t, 1)}});
    // A variance has 1 / (count - 1) or count / (count - 1), and the count is a multiple of a term.
    const auto [low, high] = ends_of(term->values, rows);
    const auto a = static_cast<double>(term->values[low]),
               b = static_cast<double>(term->values[high]);
    const double ratio = values[low].toDouble() / values[high].toDouble();
    for (const bool is_ratio : {false, true}) {
      const double r = is_ratio ? ratio * b / a : ratio,
                   multiple = std::round((r - 1) / (r * a - b));
      const Expression count =
          times(multiple > 1 && multiple < 0x1p40 ? std::llround(multiple) : 1, t);
      shapes.emplace_back(is_ratio ? count : one, Op::Divide, plus(count, -1));
    }
  }
  for (const Term& a : terms_) {
    for (const Term& b : terms_) {
      if (&a == &b) continue;
      shapes.emplace_back(a.expression, Op::Divide, b.expression);
      shapes.emplace_back(plus(a.expression, -1), Op::Divide, plus(b.expression, -1));
    }
  }
  for (const Expression& shape : shapes) {
    if (Found found = scaled(shape, values, rows)) return found;
  }
  return {};
}

// factor * shape, or else that plus a number, each with as few digits as will do.
Fitter::Found Fitter::scaled(const Expression& shape, std::span<const Scalar> values,
                             const Rows& rows) const {
  const auto y = [&](std::size_t row) { return values[row].toDouble(); };
  const auto x = [&](std::size_t row) { return shape(points_[row]).toDouble(); };
  Rows finite = rows;
  std::erase_if(finite, [&](std::size_t row) { return !std::isfinite(y(row)); });
  if (finite.empty()) return {};
  const auto ends =
      std::ranges::minmax(finite, {}, [&](std::size_t row) { return std::abs(y(row)); });
  const std::size_t low = ends.min, high = ends.max;
  const double slope = (y(high) - y(low)) / (x(high) - x(low));
  for (const std::pair<double, double>& line :
       {std::pair(y(high) / x(high), 0.0), std::pair(slope, y(low) - slope * x(low))}) {
    const bool is_near = all(finite, [&](std::size_t row) {
      return std::abs(line.first * x(row) + line.second - y(row)) <= 1e-5 * std::abs(y(high));
    });
    for (int digits = 1; is_near && digits <= 17; ++digits) {
      const double factor = rounded(line.first, digits), base = rounded(line.second, digits);
      const bool is_float = shape(points_[0]).is_floating();
      Expression whole =
          factor == 1 && is_float ? shape : Expression(Scalar(factor), Op::Multiply, shape);
      if (base != 0) whole = {whole, Op::Add, Scalar(base)};
      if (all(rows, [&](std::size_t row) { return agrees(whole(points_[row]), values[row]); })) {
        return whole;
      }
    }
  }
  return {};
}

}  // namespace limpid::sizes
