#include "interop/pt2/arithmetic.h"

#include "core/check.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace limpid::pt2 {
namespace {

using Number = const Scalar&;

double real(Number a) { return a.to<double>(); }
int64_t whole(Number a) { return a.checked<int64_t>(); }
bool are_whole(Number a, Number b) { return !a.is_floating() && !b.is_floating(); }

bool less(Number a, Number b) { return are_whole(a, b) ? whole(a) < whole(b) : real(a) < real(b); }
bool equal(Number a, Number b) {
  return are_whole(a, b) ? whole(a) == whole(b) : real(a) == real(b);
}

Scalar add(Number a, Number b) {
  return are_whole(a, b) ? Scalar(checked_sum(whole(a), whole(b))) : real(a) + real(b);
}
Scalar mul(Number a, Number b) {
  return are_whole(a, b) ? Scalar(checked_product(whole(a), whole(b))) : real(a) * real(b);
}
Scalar neg(Number a) { return mul(a, -1); }
Scalar sub(Number a, Number b) { return add(a, neg(b)); }

Scalar truediv(Number a, Number b) {
  require(real(b) != 0, "cannot divide {} by zero", a);
  return real(a) / real(b);
}

// The remainder has the sign of the divisor, so the quotient is rounded down.
Scalar mod(Number a, Number b) {
  require(real(b) != 0, "cannot divide {} by zero", a);
  const Scalar rest = !are_whole(a, b) ? Scalar(std::fmod(real(a), real(b)))
                      : whole(b) == -1 ? 0
                                       : whole(a) % whole(b);
  return real(rest) != 0 && less(rest, 0) != less(b, 0) ? add(rest, b) : rest;
}
Scalar floordiv(Number a, Number b) {
  const Scalar multiple = sub(a, mod(a, b));
  if (!are_whole(a, b)) return std::round(real(multiple) / real(b));
  return whole(b) == -1 ? neg(multiple) : whole(multiple) / whole(b);
}

Scalar power(Number a, Number b) {
  if (!are_whole(a, b) || whole(b) < 0) return std::pow(real(a), real(b));
  int64_t result = 1;
  // Beyond 64 factors only the parity matters, or else it has overflowed.
  for (int64_t left = std::min(whole(b), 64 + whole(b) % 2); left > 0; --left) {
    result = checked_product(result, whole(a));
  }
  return result;
}

// As torch.sym_max, which gives a float if either is one.
Scalar either(bool first, Number a, Number b) {
  return are_whole(a, b) ? (first ? a : b) : real(first ? a : b);
}

template <class Operation>
Scalar bitwise(Number a, Number b) {
  const int64_t bits = Operation()(whole(a), whole(b));
  return a.dtype() == kBool && b.dtype() == kBool ? Scalar(bits != 0) : bits;
}

template <double (*function)(double)>
Scalar on_real(Number a) {
  return function(real(a));
}
template <double (*function)(double)>
Scalar rounded(Number a) {
  return whole(a.is_floating() ? function(real(a)) : a);
}

constexpr int kComparison = 4, kSign = 11;

// clang-format off
const NumberFunction kFunctions[]{
  // name      head        sign   precedence
  {"",         "Or",       "or",  1,  nullptr, [](Number a, Number b) { return a.toBool() ? a : b; }},
  {"",         "And",      "and", 2,  nullptr, [](Number a, Number b) { return a.toBool() ? b : a; }},
  {"eq",       "",         "==",  4,  nullptr, [](Number a, Number b) -> Scalar { return equal(a, b); }},
  {"ne",       "",         "!=",  4,  nullptr, [](Number a, Number b) -> Scalar { return !equal(a, b); }},
  {"lt",       "",         "<",   4,  nullptr, [](Number a, Number b) -> Scalar { return less(a, b); }},
  {"gt",       "",         ">",   4,  nullptr, [](Number a, Number b) -> Scalar { return less(b, a); }},
  {"le",       "",         "<=",  4,  nullptr, [](Number a, Number b) -> Scalar { return less(a, b) || equal(a, b); }},
  {"ge",       "",         ">=",  4,  nullptr, [](Number a, Number b) -> Scalar { return less(b, a) || equal(a, b); }},
  {"or_",      "",         "|",   5,  nullptr, bitwise<std::bit_or<>>},
  {"xor",      "",         "^",   6,  nullptr, bitwise<std::bit_xor<>>},
  {"and_",     "",         "&",   7,  nullptr, bitwise<std::bit_and<>>},
  {"lshift",   "",         "<<",  8,  nullptr, [](Number a, Number b) { return mul(a, power(2, b)); }},
  {"rshift",   "",         ">>",  8,  nullptr, [](Number a, Number b) { return floordiv(a, power(2, b)); }},
  {"add",      "Add",      "+",   9,  nullptr, add},
  {"sub",      "",         "-",   9,  nullptr, sub},
  {"mul",      "Mul",      "*",   10, nullptr, mul},
  {"truediv",  "",         "/",   10, nullptr, truediv},
  {"floordiv", "FloorDiv", "//",  10, nullptr, floordiv},
  {"mod",      "Mod",      "%",   10, nullptr, mod},
  {"pow",      "Pow",      "**",  12, nullptr, power},
  {"sum",      "",         "",    0,  nullptr, add},
  {"max",      "Max",      "",    0,  nullptr, [](Number a, Number b) { return either(less(b, a), a, b); }},
  {"min",      "Min",      "",    0,  nullptr, [](Number a, Number b) { return either(less(a, b), a, b); }},
  {"neg",      "",         "",    0,  neg},
  {"pos",      "Integer",  "",    0,  [](Number a) { return a; }},
  {"abs",      "Abs",      "",    0,  [](Number a) { return less(a, 0) ? neg(a) : a; }},
  {"not",      "not_",     "",    0,  [](Number a) -> Scalar { return !a.toBool(); }},
  {"float",    "ToFloat",  "",    0,  [](Number a) -> Scalar { return real(a); }},
  {"int",      "",         "",    0,  rounded<std::trunc>},
  {"trunc",    "",         "",    0,  rounded<std::trunc>},
  {"floor",    "",         "",    0,  rounded<std::floor>},
  {"ceil",     "",         "",    0,  rounded<std::ceil>},
  {"round",    "",         "",    0,  rounded<std::nearbyint>},
  {"sqrt",     "",         "",    0,  on_real<std::sqrt>},
  {"log2",     "",         "",    0,  on_real<std::log2>},
};
// clang-format on

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '.';
}

}  // namespace

Scalar NumberFunction::operator()(std::span<const Scalar> operands) const {
  require(unary != nullptr ? operands.size() == 1 : !operands.empty(), "cannot take {} operands",
          operands.size());
  if (unary != nullptr) return unary(operands[0]);
  Scalar result = operands[0];
  for (Number next : operands.subspan(1)) result = binary(result, next);
  return result;
}

const NumberFunction* find_number_function(std::string_view name) {
  name.remove_prefix(name.rfind('.') + 1);
  for (const std::string_view prefix : {"sym_", "_sym_"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  for (const NumberFunction& function : kFunctions) {
    if (!name.empty() && (function.name == name || function.head == name)) return &function;
  }
  return nullptr;
}

/// Each member gives false if it cannot read on.
class Expression::Parser {
 public:
  Parser(std::string_view source, Lookup lookup) : rest_(source), lookup_(lookup) {}

  std::optional<Expression> all() {
    constexpr std::size_t kLongest = 1 << 16;
    return rest_.size() <= kLongest && formula(0) && rest_.empty() ? std::optional(result_)
                                                                   : std::nullopt;
  }

 private:
  /// Reads on while the operators bind more tightly than `floor`.
  bool formula(int floor) {
    constexpr int kDeepest = 100;
    if (++depth_ > kDeepest || !operand()) return false;
    bool has_compared = false;
    for (const NumberFunction* infix;
         (infix = next_infix()) != nullptr && infix->precedence > floor;) {
      // Python's `a < b < c` is not `(a < b) < c`.
      if (infix->precedence == kComparison && std::exchange(has_compared, true)) return false;
      take(infix->sign);
      if (!formula(infix->sign == "**" ? kSign : infix->precedence)) return false;
      result_.terms_.push_back({infix, 2});
    }
    --depth_;
    return true;
  }

  bool operand() {
    if (take("(")) return formula(0) && take(")");
    if (take("-")) return formula(kSign) && apply("neg", 1);
    if (take("not ")) return formula(kComparison - 1) && apply("not", 1);
    if (take("Symbol('")) return variable(up_to("'")) && !up_to(")").empty() && take(")");
    if (rest_.starts_with("L[")) return variable(cut(path_length()));
    const std::string_view word =
        cut(std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
    if (!take("(")) return literal<int64_t>(word) || literal<double>(word);
    std::size_t count = 0;
    for (bool more = true; more; more = take(","), ++count) {
      if (!formula(0)) return false;
    }
    return take(")") && apply(word, count);
  }

  // Of an input's path, such as L['x'][0].size()[1].
  std::size_t path_length() const {
    std::size_t end = 1;
    while (end < rest_.size()) {
      if (rest_[end] == '[') {
        end = std::min(rest_.find(']', end), rest_.size() - 1) + 1;
      } else if (rest_.substr(end).starts_with("()")) {
        end += 2;
      } else if (is_word_letter(rest_[end])) {
        ++end;
      } else {
        break;
      }
    }
    return end;
  }

  const NumberFunction* next_infix() {
    take("");
    const NumberFunction* longest = nullptr;
    for (const NumberFunction& function : kFunctions) {
      const std::size_t to_beat = longest != nullptr ? longest->sign.size() : 0;
      if (function.sign.size() > to_beat && rest_.starts_with(function.sign)) longest = &function;
    }
    return longest;
  }

  template <class T>
  bool literal(std::string_view word) {
    T value{};
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size()) return false;
    result_.terms_.push_back({.constant = value});
    return true;
  }

  bool variable(std::string_view name) {
    return result_.terms_.emplace_back(Term{.variable = lookup_(name)}).variable.has_value();
  }

  bool apply(std::string_view name, std::size_t count) {
    const NumberFunction* function = find_number_function(name);
    if (function == nullptr || (function->unary != nullptr && count != 1)) return false;
    if (function->name != "pos") result_.terms_.push_back({function, count});
    return true;
  }

  bool take(std::string_view token) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  std::string_view cut(std::size_t count) {
    const std::string_view first = rest_.substr(0, count);
    rest_.remove_prefix(first.size());
    return first;
  }
  std::string_view up_to(std::string_view token) { return cut(rest_.find(token)); }

  std::string_view rest_;
  Lookup lookup_;
  Expression result_;
  int depth_ = 0;
};

std::optional<Expression> Expression::parse(std::string_view source, Lookup lookup) {
  return Parser(source, lookup).all();
}

Scalar Expression::operator()(std::span<const int64_t> variables) const {
  detail::SmallVector<Scalar, 8> stack;
  for (const Term& term : terms_) {
    Scalar value = term.variable ? variables[*term.variable] : term.constant;
    if (term.function != nullptr) {
      value = (*term.function)({stack.end() - term.operands, term.operands});
      stack.resize(stack.size() - term.operands);
    }
    stack.push_back(value);
  }
  return stack.back();
}

std::vector<std::size_t> Expression::variables() const {
  std::vector<std::size_t> all;
  for (const Term& term : terms_) {
    if (term.variable && std::ranges::count(all, *term.variable) == 0)
      all.push_back(*term.variable);
  }
  return all;
}

std::string Expression::str(std::span<const std::string> names) const {
  std::vector<std::string> stack;
  for (const Term& term : terms_) {
    std::string spelt = term.variable ? names[*term.variable] : to_string(term.constant);
    if (const NumberFunction* function = term.function) {
      const std::string between = function->sign.empty() ? ", " : text(" {} ", function->sign);
      spelt.clear();
      for (std::size_t i = stack.size() - term.operands; i < stack.size(); ++i) {
        spelt += (spelt.empty() ? "" : between) + stack[i];
      }
      stack.resize(stack.size() - term.operands);
      if (function->name == "neg") {
        spelt = text("-{}", spelt);
      } else if (function->sign.empty() || &term != &terms_.back()) {
        spelt = text("{}({})", function->sign.empty() ? function->name : "", spelt);
      }
    }
    stack.push_back(std::move(spelt));
  }
  return stack.back();
}

}  // namespace limpid::pt2
