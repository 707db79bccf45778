// The gamma functions and the inverse error functions, which probability distributions need. The
// CPU computes them in float64, whatever the dtype.
#pragma once

#include <limpid/ops/formula.h>

namespace limpid::ops {

// clang-format off
struct Lgamma : Unary<"lgamma", kToFloat>        { Tensor decompose(Operands in) const; };
struct Erfinv : Unary<"erfinv", kToFloat>        { Tensor decompose(Operands in) const; };
struct Ndtri  : Unary<"special_ndtri", kToFloat> { Tensor decompose(Operands in) const; };
// clang-format on

/// Derivative `n + 1` of Lgamma.
struct Polygamma {
  static constexpr auto schema = "polygamma(int n, Tensor self) -> Tensor | inplace out";
  static constexpr Traits traits = Lgamma::traits;
  int64_t n;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
