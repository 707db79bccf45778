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

/// A copy, unless an element of `condition` is false: then the call is refused with the message. So
/// a composite can check values without reading them.
struct AssertAll {
  static constexpr auto schema = "assert_all(Tensor self, Tensor condition, str message) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  std::string message;
  Spec shape(Operands in) const { return {in[0].sizes(), in[0].dtype()}; }
};

}  // namespace limpid::ops
