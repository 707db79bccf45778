// Pointwise operators on the bits of integers, in two's complement, and of bools.
#pragma once

#include <limpid/ops/formula.h>

namespace limpid::detail {
/// `pointwise_result`, refusing floating point.
Spec bitwise_result(Operands in, ops::FormulaTraits traits);
}  // namespace limpid::detail

namespace limpid::ops {

template <detail::FixedString kName, FormulaTraits kFormula>
struct Bitwise : Binary<kName, kFormula> {
  Spec shape(Operands in) const { return detail::bitwise_result(in, kFormula); }
};

// clang-format off
struct BitwiseAnd : Bitwise<"bitwise_and.Tensor", kAnyDType>       { Tensor decompose(Operands in) const; };
struct BitwiseOr  : Bitwise<"bitwise_or.Tensor", kAnyDType>        { Tensor decompose(Operands in) const; };
struct BitwiseXor : Bitwise<"bitwise_xor.Tensor", kAnyDType>       { Tensor decompose(Operands in) const; };
struct LeftShift  : Bitwise<"bitwise_left_shift.Tensor", kNoBool>  { Tensor decompose(Operands in) const; };
struct RightShift : Bitwise<"bitwise_right_shift.Tensor", kNoBool> { Tensor decompose(Operands in) const; };
// clang-format on

}  // namespace limpid::ops
