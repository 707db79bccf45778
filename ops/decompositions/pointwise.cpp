// Decompositions of the pointwise operators. Each is its formula, evaluated on whole tensors.
#include <limpid/ops/pointwise.h>

#include <limpid/ops/copies.h>
#include <limpid/ops/decompositions.h>
#include <limpid/ops/factories.h>
#include <limpid/ops/special.h>
#include "core/check.h"
#include "ops/decompositions/rules.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numbers>
#include <utility>

namespace limpid {
namespace decompositions {
namespace {

using namespace ops;

// ---- What a formula computes on ----------------------------------------------------------------

// A tensor, or a bare number that takes the dtype of what it meets.
struct Term {
  explicit Term(Tensor tensor, std::optional<Scalar> known = {})
      : tensor(std::move(tensor)), known(known) {}
  Term(detail::Number auto number) : known(number) {}

  Tensor as(DType dtype) const { return tensor.defined() ? tensor : number(*known, dtype); }
  bool is_float() const { return tensor.is_floating_point(); }

  Tensor tensor;
  std::optional<Scalar> known;
};

struct Mask {
  Tensor tensor;
  /// What it chooses between.
  DType dtype;
};

using V = const Term&;
using M = const Mask&;

DType dtype_of(V x, V y) { return (x.tensor.defined() ? x : y).tensor.dtype(); }

template <class Op>
Term apply(const Op& op, V x) {
  return Term(call(op, x.tensor));
}

template <class Op>
Term apply(const Op& op, V x, V y) {
  const Tensor first = x.as(dtype_of(x, y));
  return Term(call(op, first, y.as(dtype_of(x, y))));
}

template <class Op>
Mask compare(const Op& op, V x, V y) {
  return {apply(op, x, y).tensor, dtype_of(x, y)};
}

bool is_one(V x) { return x.known && x.known->toDouble() == 1; }

// clang-format off
Term operator-(V x)      { return apply(Neg{}, x); }
Term operator+(V x, V y) { return apply(Add{1}, x, y); }
Term operator-(V x, V y) { return apply(Sub{1}, x, y); }
Term operator*(V x, V y) { return is_one(x) && y.tensor.defined() ? y : apply(Mul{}, x, y); }
Term operator/(V x, V y) { return x.tensor.defined() || !is_one(x) ? apply(Div{}, x, y) : apply(Reciprocal{}, y); }

Mask operator==(V x, V y) { return compare(Eq{}, x, y); }
Mask operator<(V x, V y)  { return compare(Lt{}, x, y); }
Mask operator<=(V x, V y) { return compare(Le{}, x, y); }
Mask operator>(V x, V y)  { return y < x; }
Mask operator>=(V x, V y) { return y <= x; }
Mask operator&(M a, M b)  { return {call(LogicalAnd{}, a.tensor, b.tensor), a.dtype}; }
Mask operator|(M a, M b)  { return {call(LogicalOr{}, a.tensor, b.tensor), a.dtype}; }
Mask operator~(M a)       { return {call(LogicalNot{}, a.tensor), a.dtype}; }
Mask isnan(V x)           { return {call(IsNan{}, x.tensor), x.tensor.dtype()}; }

Term maximum(V x, V y) { return apply(Maximum{}, x, y); }
Term minimum(V x, V y) { return apply(Minimum{}, x, y); }
Term relu(V x)  { return apply(Relu{}, x); }
Term abs(V x)   { return apply(Abs{}, x); }
Term floor(V x) { return x.is_float() ? apply(Floor{}, x) : x; }
Term ceil(V x)  { return x.is_float() ? apply(Ceil{}, x) : x; }
Term sqrt(V x)  { return apply(Sqrt{}, x); }
Term exp(V x)   { return apply(Exp{}, x); }
Term log(V x)   { return apply(Log{}, x); }
Term expm1(V x) { return apply(Expm1{}, x); }
Term log1p(V x) { return apply(Log1p{}, x); }
Term sin(V x)   { return apply(Sin{}, x); }
Term cos(V x)   { return apply(Cos{}, x); }
Term tanh(V x)  { return apply(Tanh{}, x); }
Term erf(V x)   { return apply(Erf{}, x); }
Term mul_add(V x, V y, V z) { return x * y + z; }
Term normal_cdf(V x) { return (erf(x / std::numbers::sqrt2) + 1) * 0.5; }
// clang-format on

Term where(M mask, V x, V y) {
  const Tensor yes = x.as(mask.dtype);
  return Term(call(Where{}, mask.tensor, yes, y.as(mask.dtype)));
}

Term div_trunc(V x, V y) {
  if (!x.is_float()) return apply(DivMode{"trunc"}, x, y);
  const Term quotient = x / y, up = ceil(quotient), down = floor(quotient);
  return where(quotient < 0, up, down);
}

// What is left by a division that rounds towards zero.
Term left_over(V x, V y) {
  if (!x.is_float()) return x - div_trunc(x, y) * y;
  const Term dividend = abs(x), size = apply(Remainder{}, dividend, abs(y)), negated = -size;
  return where(x < 0, negated, size);
}

// Whether rounding a quotient down is not the same as rounding it towards zero.
Mask rounds_away(V left, V y) { return where(y < 0, -1, 1) * left < 0; }

// Not floor(x / y), which may round up first: 1 / 0.1 gives 10, but 0.1 fits only 9 times.
Term div_floor(V x, V y) {
  const Term left = left_over(x, y), excess = where(rounds_away(left, y), 1, 0);
  if (!x.is_float()) return div_trunc(x, y) - excess;
  const Term quotient = x / y, nearly = (x - left) / y - excess, below = floor(nearly);
  const Term above = below + 1, whole = where(nearly - below > 0.5, above, below);
  const Term signed_zero = quotient * 0, finite = where(nearly == 0, signed_zero, whole);
  return where(y == 0, quotient, finite);
}

Term remainder(V x, V y) {
  if (x.is_float()) return apply(Remainder{}, x, y);
  const Term left = left_over(x, y), moved = left + y;
  return where(rounds_away(left, y), moved, left);
}

// Integers by squaring.
Term pow(V x, V y) {
  if (x.is_float()) return apply(Pow{}, x, y);
  const auto bits = y.known ? std::bit_width(y.known->to<std::uint64_t>() | 1U) : 64;
  Term result = 1, square = x, rest = y;
  for (int bit = 0; std::cmp_less(bit, bits); ++bit) {
    const Term half = div_trunc(rest, 2);
    result = result * where(half + half == rest, 1, square);
    square = square * square;
    rest = half;
  }
  // Only 1 and -1 have an inverse that does not round to 0.
  const Mask is_unit = abs(x) == 1, is_negative = y < 0;
  return where(is_negative & ~is_unit, 0, result);
}

// ---- The functions above that are no primitives ------------------------------------------------

Mask choose(M condition, X yes, X no) {
  return {call(Where{}, condition.tensor, yes, no), condition.dtype};
}

// clang-format off
Mask definition(LogicalAnd, M a, M b) { return choose(a, b.tensor, a.tensor); }
Mask definition(LogicalOr, M a, M b)  { return choose(a, a.tensor, b.tensor); }
Mask definition(IsNan, V x)           { return ~compare(Eq{}, x, x); }
Term definition(Neg, V x)             { return x * -1; }
Term definition(Reciprocal, V x)      { return apply(Div{}, 1, x); }
Term definition(Relu, V x)            { return where(x < 0, 0, x); }
Term definition(Ceil, V x)            { return x.is_float() ? -floor(-x) : x; }
// clang-format on

Mask definition(LogicalNot, M a) {
  const Tensor no = number(false, kBool);
  return choose(a, no, number(true, kBool));
}

Mask definition(Le, V x, V y) {
  const Mask less = x < y;
  return less | (x == y);
}

Term definition(Minimum, V x, V y) {
  const Mask less = y < x;
  return where(less | isnan(y), y, x);
}

// Adding 0 turns -0 into 0.
Term definition(Abs, V x) {
  const Term negated = -x;
  return maximum(x, negated) + 0;
}

// Halves go to the even neighbour, and a zero keeps the sign of `x`.
Term definition(Round, V x) {
  if (!x.is_float()) return x;
  const Term below = floor(x), above = below + 1, rest = x - below;
  const Term even = floor(above * 0.5) * 2, nearer = where(rest > 0.5, above, below);
  const Term whole = where(rest == 0.5, even, nearer), zero = x * 0;
  return where(whole == 0, zero, whole);
}

Term definition(Expm1, V x) {
  const Term t = tanh(x * 0.5), twice = t + t, near_zero = twice / (1 - t), far = exp(x) - 1;
  return where(abs(x) < 0.5, near_zero, far);
}

// The second factor undoes the rounding of 1 + x.
Term definition(Log1p, V x) {
  const Term u = x + 1, rough = log(u), exact = rough * (x / (u - 1));
  const Mask is_tiny = u == 1;
  return where(is_tiny | (u == std::numeric_limits<double>::infinity()), x, exact);
}

// ---- From a call to its formula ----------------------------------------------------------------

// What the formula that a call's attributes select takes.
struct Plan {
  FormulaTraits traits;
  /// The dtype that the arguments meet in.
  DType common;
  std::size_t tensors;
  detail::SmallVector<Scalar, 2> scalars;
  Tensor (*evaluate)(const Term* arguments, DType dtype);

  bool is_condition(std::size_t i) const { return (traits & (kLogical | condition_at(i))) != 0; }
  /// What the formula computes in. One that only chooses between its arguments needs no wider one.
  DType dtype() const { return traits >= condition_at(0) ? common : computed(common); }
  /// What argument `i` is rounded to first; see kScales.
  DType read_as(std::size_t i, bool is_number) const {
    const bool is_factor = (traits & kScales) != 0 && i + 1 == tensors + scalars.size();
    return is_factor && is_number && is_floating(common) ? dtype() : common;
  }
  Scalar scalar(std::size_t i) const { return rounded(scalars[i], read_as(tensors + i, true)); }

  Results converted(Operands in) const {
    Results all;
    for (std::size_t i = 0; i < in.size(); ++i) {
      X x = in[i];
      all.push_back(is_condition(i) ? x.to(kBool) : x.to(read_as(i, x.dim() == 0)).to(dtype()));
    }
    return all;
  }
};

template <class F, std::size_t kIndex>
auto argument(const Term* arguments, DType dtype) {
  if constexpr (FormulaInfo<F>::is_condition(kIndex)) {
    return Mask{arguments[kIndex].tensor, dtype};
  } else {
    return arguments[kIndex];
  }
}

template <class F, std::size_t... kIndex>
Tensor evaluate(const Term* all, DType dtype) {
  if constexpr (requires { definition(F{}, argument<F, kIndex>(all, dtype)...); }) {
    return definition(F{}, argument<F, kIndex>(all, dtype)...).tensor;
  } else {
    return F::formula(argument<F, kIndex>(all, dtype)...).tensor;
  }
}

template <class F, std::size_t... kIndex>
constexpr auto evaluator(std::index_sequence<kIndex...>) {
  return evaluate<F, kIndex...>;
}

/// The entry of a pointwise operator.
struct Planner {
  Plan (*plan)(const void* attributes, Operands in, DType result);
};

template <class Op>
Plan plan_for(const void* attributes, Operands in, DType result) {
  const auto use = [&]<class F>(const F&, const auto&... scalars) -> Plan {
    using Info = FormulaInfo<F>;
    return {F::formula_traits,
            Info::common_dtype(in, result, scalars...),
            Info::tensors,
            {scalars...},
            evaluator<F>(std::make_index_sequence<Info::tensors + sizeof...(scalars)>())};
  };
  return with_formula(detail::unerase<Op>(attributes), use);
}

Plan plan_of(const Call& call, Out out) {
  return call.op->entry<Planner>()->plan(call.attributes, call.operands, out.dtype);
}

bool can_be_primitive(const Operator* op) {
  static const auto* const all = new std::vector(primitive_operators());
  return std::ranges::find(*all, op) != all->end();
}

// The same operator is tried on wider dtypes first. A primitive's formula is the primitive itself,
// so all that is left for that is to broadcast.
Results by_formula(const Call& call, Out out) {
  const Plan plan = plan_of(call, out);
  Results operands = plan.converted(call.operands);
  const auto are_as_given = [&] {
    return std::ranges::equal(operands, call.operands, &Tensor::is_same);
  };
  if (plan.scalars.empty() || (can_be_primitive(call.op) && plan.scalars[0] == Scalar(1))) {
    if (are_as_given() && can_be_primitive(call.op)) {
      for (Tensor& x : operands) x = x.numel() == 1 && x.sizes() != out.sizes ? reshaped(x, {}) : x;
      for (Tensor& x : operands) x = x.dim() > 0 ? expanded(x, out.sizes) : x;
    }
    if (!are_as_given()) return call_again(call, operands);
  }
  std::vector<Term> arguments(operands.begin(), operands.end());
  for (std::size_t i = 0; i < plan.scalars.size(); ++i) {
    arguments.emplace_back(number(plan.scalar(i), plan.dtype()), plan.scalar(i));
  }
  return {plan.evaluate(arguments.data(), plan.dtype())};
}

std::optional<Scalar> filling(const Call& call) {
  if (const auto* fill = call.as<Fill>()) return fill->value;
  if (const auto* full = call.as<Full>()) return full->fill_value;
  if (const auto* like = call.as<FullLike>()) return like->fill_value;
  return std::nullopt;
}

Tensor on_host(const Scalar& value, DType dtype) {
  const Tensor held = detail::allocate({Dims(), dtype});
  visit_dtype(dtype, [&]<class T>(T) { *detail::data<T>(held) = value.to<T>(); });
  return held;
}

}  // namespace

void install_pointwise() {
  []<class... Ops>(TypeList<Ops...>) {
    (detail::declared<Ops>->set_entry(Planner{plan_for<Ops>}), ...);
    (define_erased<Ops>(by_formula), ...);
  }(PointwiseOperators());
  define<Atan>([](auto&, Operands in, Out out) { return in[0].to(computed(out.dtype)).atan(); });
}

}  // namespace decompositions

using namespace decompositions;

Results numbers_of(const Call& call) {
  if (const auto value = filling(call)) return {on_host(*value, specs_of(call)[0].dtype)};
  Results numbers;
  if (call.op->entry<Planner>() == nullptr) return numbers;
  const Plan plan = plan_of(call, specs_of(call)[0]);
  for (std::size_t i = 0; i < plan.scalars.size(); ++i) {
    numbers.push_back(on_host(plan.scalar(i), plan.dtype()));
  }
  return numbers;
}

Tensor decompose_with_numbers(const Call& call, Operands numbers) {
  const Results examples = numbers_of(call);
  const auto alike = [](X a, X b) { return a.dtype() == b.dtype() && a.sizes() == b.sizes(); };
  if (examples.empty() || !std::ranges::equal(numbers, examples, alike)) {
    throw Error("decompose_with_numbers",
                text("expected tensors like those that numbers_of gives for {}", call.str()));
  }
  const Spec out = specs_of(call)[0];
  if (filling(call)) return expand_copy(numbers[0], out.sizes);
  const Plan plan = plan_of(call, out);
  const Results operands = plan.converted(call.operands);
  std::vector<Term> all(operands.begin(), operands.end());
  for (X each : numbers) all.emplace_back(each);
  const Tensor result = call.as<ops::Lerp>() != nullptr
                            ? LerpEach::formula(all[0], all[1], all[2]).tensor
                            : plan.evaluate(all.data(), plan.dtype());
  return result.to(out.dtype);
}

}  // namespace limpid
