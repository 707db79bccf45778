// What a pointwise operator is made of. Its operands broadcast and its result is dense in their
// order of dimensions, so all that sets it apart is how dtypes promote and its formula for one
// element:
//
//   struct Silu : Unary<"silu", kFloatOnly | kTranscendental> {
//     static auto formula(auto x) { return x * Sigmoid::formula(x); }
//   };
//
// A formula takes the schema's tensors and then its Scalars. It is called on single elements for
// the CPU's loop, on SIMD vectors for a fused loop, and on a model's values to write ONNX. A
// backend may call it on a type of its own. docs/operators.md lists the functions that a formula
// may use.
#pragma once

#include <limpid/dispatch/fields.h>
#include <limpid/dispatch/operator.h>

#include <algorithm>
#include <string_view>

namespace limpid {

/// The dtype in which tensors meet. One with no dimensions, like a scalar, counts only if it is of
/// a higher category: float16[3] and float64[] meet in float16, int64[3] and 0.5 in float32.
DType result_type(Operands operands);
DType result_type(const Tensor& tensor, const Scalar& scalar);

namespace ops {

using FormulaTraits = std::uint32_t;

// How dtypes promote. A formula has one of these.
/// The result has the operands' `result_type`.
inline constexpr FormulaTraits kAnyDType = 0;
/// The same, but bool is refused.
inline constexpr FormulaTraits kNoBool = 1 << 0;
/// The same, but all except floating point is refused.
inline constexpr FormulaTraits kFloatOnly = 1 << 1;
/// Bools and integers give float32.
inline constexpr FormulaTraits kToFloat = 1 << 2;
/// The operands meet in their `result_type`, and the result is bool.
inline constexpr FormulaTraits kCompares = 1 << 3;
/// The operands are converted to bool, which the result is too.
inline constexpr FormulaTraits kLogical = 1 << 4;

/// It calls `exp`, `log`, `sin` or the like.
inline constexpr FormulaTraits kTranscendental = 1 << 5;
/// It calls `pow`, `remainder`, `div_trunc` or `div_floor`, which are slow, and on integers scalar.
inline constexpr FormulaTraits kNoSimd = 1 << 6;
/// Its last argument, if that is one number, is not rounded to float16 or bfloat16. So a float16
/// tensor can be multiplied by 1e5, although comparing it with 0.1 rounds the 0.1.
inline constexpr FormulaTraits kScales = 1 << 7;
/// It divides by operand 1, in which an integer zero is refused.
inline constexpr FormulaTraits kDivides = 1 << 8;
/// Operand `i` is a condition, and takes no part in promotion.
constexpr FormulaTraits condition_at(std::size_t i) { return 1U << (16 + i); }

}  // namespace ops

namespace detail {

/// Dense, with the sizes that the operands broadcast to. `promoted` is the dtype that they meet in.
Spec pointwise_result(Operands operands, DType promoted, ops::FormulaTraits traits);

/// A string literal as a template argument.
template <std::size_t N>
struct FixedString {
  constexpr FixedString(const char (&literal)[N]) { std::copy_n(literal, N, text); }
  template <std::size_t kHead>
  constexpr FixedString(const FixedString<kHead>& head, const char* tail) {
    std::copy_n(tail, N - (kHead - 1), std::copy_n(head.text, kHead - 1, text));
  }
  template <std::size_t kTail>
  constexpr FixedString<N + kTail - 1> operator+(const char (&tail)[kTail]) const {
    return {*this, tail};
  }
  char text[N];
};

/// How many of a schema's arguments are of the type.
constexpr std::size_t count_arguments(std::string_view schema, std::string_view type) {
  std::size_t count = 0;
  for (auto at = schema.find('('); at < schema.find(')'); ++at)
    count += schema.substr(at).starts_with(type);
  return count;
}

}  // namespace detail

namespace ops {

/// In place of kCasts, for an operator whose `out=` must have the result's own dtype.
inline constexpr Traits kExact = 0;

/// An operator on tensors alone.
template <detail::FixedString kSchema, FormulaTraits kFormula, Traits kMore = kCasts>
struct OnTensors {
  static constexpr const char* schema = kSchema.text;
  static constexpr Traits traits = kPointwise | kMore | (kFormula & kDivides ? kChecksValues : 0);
  static constexpr FormulaTraits formula_traits = kFormula;
  Spec shape(Operands in) const { return detail::pointwise_result(in, result_type(in), kFormula); }
};

/// As in PyTorch, its `out=` casts only if the operator itself may change the dtype.
template <detail::FixedString kName, FormulaTraits kFormula>
struct Unary : OnTensors<"", kFormula, kFormula&(kToFloat | kLogical) ? kCasts : kExact> {
  static constexpr auto line = kName + "(Tensor self) -> Tensor | inplace out";
  static constexpr const char* schema = line.text;
};

template <detail::FixedString kName, FormulaTraits kFormula>
struct Binary : OnTensors<"", kFormula> {
  static constexpr auto line = kName + "(Tensor self, Tensor other) -> Tensor | inplace out";
  static constexpr const char* schema = line.text;
};

/// The binary operator `Op` with a number as its second operand.
template <detail::FixedString kName, class Op, Traits kMore = kCasts>
struct WithScalar {
  static constexpr auto line = kName + "(Tensor self, Scalar other) -> Tensor | inplace out";
  static constexpr const char* schema = line.text;
  static constexpr Traits traits = kPointwise | kMore;
  static constexpr FormulaTraits formula_traits = Op::formula_traits & ~kDivides;
  Scalar other;
  Spec shape(Operands in) const {
    return detail::pointwise_result(in, result_type(in[0], other), formula_traits);
  }
  static auto formula(auto x, auto y) { return Op::formula(x, y); }
};

template <class... Types>
struct TypeList {};

// ---- For those who evaluate formulas -----------------------------------------------------------

/// What the formula of the struct `F` takes.
template <class F>
struct FormulaInfo {
  static constexpr std::size_t tensors = detail::count_arguments(F::schema, "Tensor");
  static constexpr std::size_t scalars = detail::count_arguments(F::schema, "Scalar");

  static constexpr bool has(FormulaTraits any) { return (F::formula_traits & any) != 0; }
  /// Whether argument `i` is a bool, whatever dtype the others are computed in.
  static constexpr bool is_condition(std::size_t i) { return has(kLogical | condition_at(i)); }
  /// See kScales.
  static constexpr bool is_factor(std::size_t i) {
    return has(kScales) && i + 1 == tensors + scalars;
  }

  /// The dtype that the arguments are converted to, in a call whose result has the dtype `result`.
  template <class... Scalars>
  static DType common_dtype(Operands in, DType result, const Scalars&... numbers) {
    if constexpr (!has(kCompares)) {
      return result;
    } else if constexpr (scalars == 0) {
      return result_type(in);
    } else {
      return result_type(in[0], numbers...);
    }
  }
};

/// Returns `use(f, scalars...)`, where `f` is the struct whose formula computes this call. That is
/// the operator itself with its fields, unless it has a member `choose` that picks another.
template <class Op, class Use>
auto with_formula(const Op& op, const Use& use) {
  if constexpr (requires { op.choose(use); }) {
    return op.choose(use);
  } else {
    return detail::with_fields(op, [&](const auto&... scalars) { return use(op, scalars...); });
  }
}

}  // namespace ops
}  // namespace limpid
