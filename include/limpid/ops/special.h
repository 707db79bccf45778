// Pointwise functions that the CPU computes accurately over their whole range. They have no formula
// and are not fused. All but `atan` decompose.
#pragma once

#include <limpid/ops/formula.h>

namespace limpid::ops {

// clang-format off
struct Atan  : Unary<"atan", kToFloat>   {};
struct Tan   : Unary<"tan", kToFloat>    { Tensor decompose(Operands in) const; };
struct Asin  : Unary<"asin", kToFloat>   { Tensor decompose(Operands in) const; };
struct Acos  : Unary<"acos", kToFloat>   { Tensor decompose(Operands in) const; };
struct Sinh  : Unary<"sinh", kToFloat>   { Tensor decompose(Operands in) const; };
struct Cosh  : Unary<"cosh", kToFloat>   { Tensor decompose(Operands in) const; };
struct Asinh : Unary<"asinh", kToFloat>  { Tensor decompose(Operands in) const; };
struct Acosh : Unary<"acosh", kToFloat>  { Tensor decompose(Operands in) const; };
struct Atanh : Unary<"atanh", kToFloat>  { Tensor decompose(Operands in) const; };
struct Exp2  : Unary<"exp2", kToFloat>   { Tensor decompose(Operands in) const; };
struct Log2  : Unary<"log2", kToFloat>   { Tensor decompose(Operands in) const; };
struct Log10 : Unary<"log10", kToFloat>  { Tensor decompose(Operands in) const; };
struct Erfc  : Unary<"erfc", kToFloat>   { Tensor decompose(Operands in) const; };
struct Atan2 : Binary<"atan2", kToFloat> { Tensor decompose(Operands in) const; };
struct Hypot : Binary<"hypot", kToFloat> { Tensor decompose(Operands in) const; };
// clang-format on

struct Signbit : OnTensors<"signbit(Tensor self) -> Tensor", kCompares> {
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
