// For each formula of a pointwise operator and each dtype, one loop over adjacent elements.
//
// Loops exist for float64, float32 and the integers, as far as the formula takes them. The 16-bit
// floats are computed in float32 and bools in uint8. Integers wrap around. An element's result does
// not depend on its place in the run, and the result may overwrite an input exactly.
#pragma once

#include <limpid/ops/pointwise.h>
#include "kernels/loops/block_copy.h"

#include <array>

namespace limpid::kernels {

/// A formula's position in `Formulas`.
enum class FormulaId : std::uint8_t {};

template <class Operators, class Variants>
struct FormulaList;

template <class... Operators, class... Variants>
struct FormulaList<ops::TypeList<Operators...>, ops::TypeList<Variants...>> {
  using Types = ops::TypeList<Operators..., Variants...>;
  static constexpr std::size_t kCount = sizeof...(Operators) + sizeof...(Variants);
  static_assert(kCount <= 256, "FormulaId needs more bits");

  template <class F>
  static constexpr FormulaId id = [] {
    static_assert((std::is_same_v<F, Operators> || ...) || (std::is_same_v<F, Variants> || ...),
                  "add the formula to PointwiseOperators or PointwiseVariants");
    const bool matches[]{std::is_same_v<F, Operators>..., std::is_same_v<F, Variants>...};
    return static_cast<FormulaId>(std::find(matches, matches + kCount, true) - matches);
  }();
};

using Formulas = FormulaList<ops::PointwiseOperators, ops::PointwiseVariants>;

/// False for an operator that only chooses among the formulas of others.
template <class F>
inline constexpr bool has_formula = requires {
  F::formula_traits;
};

/// Whether its result or an operand is a bool, whatever dtype it computes in.
template <class F>
constexpr bool involves_bools() {
  if constexpr (has_formula<F>) {
    using Info = ops::FormulaInfo<F>;
    return Info::has(ops::kCompares) || Info::is_condition(0) || Info::is_condition(1) ||
           Info::is_condition(2);
  }
  return false;
}

/// Whether it takes and gives numbers, in a few vector instructions.
template <class F>
constexpr bool is_cheap() {
  if constexpr (has_formula<F>) {
    return !involves_bools<F>() && !ops::FormulaInfo<F>::has(ops::kTranscendental | ops::kNoSimd);
  }
  return false;
}

/// A floating-point loop reads `real` and any other `integer`.
union Parameter {
  double real;
  int64_t integer;
};

/// Sets the first block from the others. They are as a BlockBody of strided_loop.h gets them.
using RowsBody = void (*)(const Block* blocks, int64_t rows, int64_t count,
                          const Parameter* parameters);
/// Gives that loop for blocks of one dtype, or null.
using RowsFor = RowsBody (*)(DType dtype);

struct InnerLoop {
  static constexpr int kMaxInputs = 3, kMaxParameters = 2;

  /// Null if the formula has no loop for the dtype. Dividing an integer by zero gives zero.
  void (*run)(void* result, const void* const* inputs, int64_t count, const Parameter* parameters);
  /// Null unless the formula is cheap, the dtype is floating point and the level is AVX2 or more.
  RowsFor rows_for;
  /// Of the result, then of each input: bool for a truth value, else the dtype computed in.
  std::array<DType, 1 + kMaxInputs> dtypes;
  std::uint8_t inputs;
  /// The time that an element takes, counted in additions.
  std::uint8_t work;
  /// Whether the last input is a factor, and whether input 1 is a divisor: kScales and kDivides.
  bool scales, divides;
};

struct PointwiseLoops {
  using ForDType = std::array<InnerLoop, Formulas::kCount>;
  ForDType float32, float64;
  /// For bool or an integer. Only the baseline has these.
  const ForDType* (*integers)(DType dtype);

  template <Level>
  static const PointwiseLoops& at();
};

/// The loop that computes `formula` for values of `dtype`, at the level in use.
const InnerLoop& inner_loop(FormulaId formula, DType dtype);

}  // namespace limpid::kernels
