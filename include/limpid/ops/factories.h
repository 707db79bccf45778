// Operators that make a tensor from sizes and numbers.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

struct Empty {
  static constexpr auto schema = "empty(int[] size, dtype? dtype=None) -> Tensor";
  Dims size;
  std::optional<DType> dtype;
  Spec shape(Operands) const { return {size, dtype.value_or(kFloat32)}; }
};

struct Full {
  static constexpr auto schema = "full(int[] size, Scalar fill_value, dtype? dtype=None) -> Tensor";
  Dims size;
  Scalar fill_value;
  std::optional<DType> dtype;
  Spec shape(Operands) const;
};

struct FullLike {
  static constexpr auto schema =
      "full_like(Tensor self, Scalar fill_value, dtype? dtype=None) -> Tensor";
  static constexpr Traits traits = kIgnoresSelf;
  Scalar fill_value;
  std::optional<DType> dtype;
  Spec shape(Operands in) const;
  Tensor without_self(const Spec& result, Operands others) const;
};

struct Arange {
  static constexpr auto schema =
      "arange.start_step(Scalar start, Scalar end, Scalar step=1, dtype? dtype=None) -> Tensor";
  Scalar start, end, step;
  std::optional<DType> dtype;
  Spec shape(Operands) const;
  bool is_integral() const {
    return !start.is_floating() && !end.is_floating() && !step.is_floating();
  }
};

struct Linspace {
  static constexpr auto schema =
      "linspace(Scalar start, Scalar end, int steps, dtype? dtype=None) -> Tensor";
  Scalar start, end;
  int64_t steps;
  std::optional<DType> dtype;
  Spec shape(Operands) const;
};

struct Eye {
  static constexpr auto schema = "eye.m(int n, int m, dtype? dtype=None) -> Tensor";
  int64_t n, m;
  std::optional<DType> dtype;
  Spec shape(Operands) const { return {Dims{n, m}, dtype.value_or(kFloat32)}; }
};

}  // namespace limpid::ops
