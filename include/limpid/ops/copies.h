// Copies, conversions and fills.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct Clone {
  static constexpr auto schema = "clone(Tensor self) -> Tensor | out";
  static constexpr Traits traits = kPointwise | kCasts;
  Spec shape(Operands in) const;
};

struct ToCopy {
  static constexpr auto schema = "_to_copy(Tensor self, dtype dtype) -> Tensor";
  static constexpr Traits traits = kPointwise;
  DType dtype;
  Spec shape(Operands in) const;
};

struct Copy {
  static constexpr auto schema = "copy(Tensor self, Tensor src) -> Tensor | inplace";
  static constexpr Traits traits = kPointwise | kIgnoresSelf;
  Spec shape(Operands in) const;
  Tensor without_self(const Spec& result, Operands others) const;
};

struct Fill {
  static constexpr auto schema = "fill.Scalar(Tensor self, Scalar value) -> Tensor | inplace";
  static constexpr Traits traits = kPointwise | kIgnoresSelf;
  Scalar value;
  Spec shape(Operands in) const;
  Tensor without_self(const Spec& result, Operands others) const;
};

}  // namespace limpid::ops
