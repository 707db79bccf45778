// The loops of the pointwise operators that have no formula.
#pragma once

#include "kernels/pointwise/loops.h"

namespace limpid::kernels {

struct FunctionLoops {
  /// As those of an InnerLoop without parameters. Within 4 ULP, and `erfc` within 8.
  struct OnReals {
    decltype(InnerLoop::run) float32, float64;
  };
  OnReals tan, asin, acos, atan, atan2, sinh, cosh, asinh, acosh, atanh, exp2, log2, log10, erfc,
      hypot, erfinv;

  /// On `count` bytes, which are either truth values or parts of integers.
  using OnBytes = void (*)(void* result, const void* const* inputs, int64_t count, bool are_bools);
  OnBytes bitwise_and, bitwise_or, bitwise_xor;

  template <Level>
  static const FunctionLoops& at();
};

}  // namespace limpid::kernels
