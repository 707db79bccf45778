#include "graph/sizes/expression.h"

#include "core/check.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace limpid::sizes {
namespace {

using Op = Expression::Op;

int64_t on_integers(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Add: return checked_sum(a, b);
    case Op::Subtract: return checked_sum(a, checked_product(b, -1));
    case Op::Multiply: return checked_product(a, b);
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    default: break;
  }
  require(b != 0 && a != INT64_MIN, "cannot divide the size {} by {}", a, b);
  const bool rounds_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Op::FloorDivide ? a / b - (rounds_up ? 1 : 0) : a % b + (rounds_up ? b : 0);
}

double on_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Subtract: return a - b;
    case Op::Multiply: return a * b;
    case Op::Divide: return a / b;
    case Op::Min: return std::min(a, b);
    case Op::Max: return std::max(a, b);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Log: return std::log(a);
    default: fail("expected integers for a floor division or a remainder");
  }
}

struct Spelling {
  const char* word;
  /// 0 for a function.
  int precedence;
};
constexpr Spelling kSpellings[]{{"+", 1},   {"-", 1},   {"*", 2}, {"//", 2},   {"%", 2},
                                {"min", 0}, {"max", 0}, {"/", 2}, {"sqrt", 0}, {"log", 0}};

struct Phrase {
  std::string words;
  Op op = Op::Number;

  // Only products run on without brackets.
  std::string within(Op outer, bool is_right) const {
    if (op >= Op::Number) return words;
    const int own = kSpellings[static_cast<int>(op)].precedence,
              around = kSpellings[static_cast<int>(outer)].precedence;
    const bool is_bare = own == 0 || own > around || (op == Op::Multiply && outer == op) ||
                         (!is_right && own == around && (own == 1 || op == Op::Multiply));
    return is_bare ? words : "(" + words + ")";
  }
};

}  // namespace

Expression::Expression(Op op, const Expression& operand) : terms_(operand.terms_) {
  terms_.push_back({op});
}

Expression::Expression(const Expression& a, Op op, const Expression& b) : terms_(a.terms_) {
  terms_.insert(terms_.end(), b.terms_.begin(), b.terms_.end());
  terms_.push_back({op});
}

Expression Expression::size(std::size_t position) {
  Expression named(position);
  named.terms_[0].op = Op::Size;
  return named;
}

Expression Expression::from_terms(std::vector<Term> terms, std::size_t sizes) {
  constexpr std::size_t kLongest = 4096;
  int64_t depth = 0;
  for (const auto& [op, number] : terms) {
    require(depth >= arity(op), "an expression lacks an operand");
    depth += 1 - arity(op);
    require(op != Op::Size || number.to<std::uint64_t>() < sizes, "there is no size {}", number);
  }
  require(depth == 1 && terms.size() <= kLongest, "expected one expression of at most {} terms",
          kLongest);
  Expression whole(0);
  whole.terms_ = std::move(terms);
  return whole;
}

Scalar Expression::operator()(const Point& point) const {
  return fold<Scalar>([&](const Term& term, std::span<const Scalar> in) -> Scalar {
    if (term.op == Op::Number) return term.number;
    if (term.op == Op::Size) return point[term.number.to<std::size_t>()];
    if (term.op >= Op::Divide || in[0].is_floating() || in[1].is_floating()) {
      return on_floats(term.op, in[0].toDouble(), in.back().toDouble());
    }
    return on_integers(term.op, in[0].to<int64_t>(), in[1].to<int64_t>());
  });
}

std::string Expression::str(std::span<const std::string> names) const {
  const auto spell = [&](const Term& term, std::span<const Phrase> in) -> std::string {
    if (term.op == Op::Number) return to_string(term.number);
    if (term.op == Op::Size) return names[term.number.to<std::size_t>()];
    const auto& [word, precedence] = kSpellings[static_cast<int>(term.op)];
    if (in.size() == 1) return text("{}({})", word, in[0].words);
    if (precedence == 0) return text("{}({}, {})", word, in[0].words, in[1].words);
    return text("{} {} {}", in[0].within(term.op, false), word, in[1].within(term.op, true));
  };
  return fold<Phrase>([&](const Term& term, std::span<const Phrase> in) {
           return Phrase{spell(term, in), term.op};
         })
      .words;
}

bool agrees(const Scalar& computed, const Scalar& traced) {
  if (computed == traced) return true;
  if (!computed.is_floating() || !traced.is_floating()) return false;
  const double wanted = traced.toDouble();
  const bool is_float32 = traced.toFloat() == wanted;
  return std::isfinite(wanted) &&
         std::abs(computed.toDouble() - wanted) <=
             std::abs(wanted) * (is_float32 ? 2 * FLT_EPSILON : 4 * DBL_EPSILON);
}

}  // namespace limpid::sizes
