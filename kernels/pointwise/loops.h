// The arithmetic of pointwise operators: for each function and dtype, one loop over adjacent
// elements.
//
// Loops exist for float64, float32 and the integers, as far as the function makes sense.
// The 16-bit floats are computed in float32 and bools in uint8. Integers wrap around. An element's
// result does not depend on its place in the run, and the result may overwrite an input exactly.
#pragma once

#include <limpid/core/dtype.h>
#include "kernels/runtime/level.h"

#include <array>

namespace limpid::kernels {

/// Inputs come before the semicolon, parameters after it.
// clang-format off
enum class Pointwise : std::uint8_t {
  // (x)
  Neg, Abs, Sign, Floor, Ceil, Round, Square, Cube, Relu, IsNan,
  Reciprocal, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Sigmoid, Erf,
  Gelu, GeluTanh, Silu,
  // (x, y), and (x; y) for those that end in Scalar. Add has alpha as a further parameter.
  Add, AddScalar, Mul, MulScalar, Div, DivScalar, DivTrunc, DivFloor,
  Remainder, RemainderScalar, Pow, PowScalar, Maximum, Minimum,
  Eq, EqScalar, Ne, NeScalar, Lt, LtScalar, Le, LeScalar, Gt, GtScalar, Ge, GeScalar,
  // On bools. They are listed under uint8.
  LogicalAnd, LogicalOr, LogicalNot,
  LeakyRelu,   // (x; slope)
  Clamp,       // (x; min, max)
  Addcmul,     // (x, y, z; value)
  Addcdiv,     // (x, y, z; value)
  Lerp,        // (start, end; weight)
  Where,       // (condition, x, y)
  MaskedFill,  // (x, mask; value)
  // (gradient, result)
  TanhBackward, SigmoidBackward,
  // (gradient, x), and the threshold or the slope
  ThresholdBackward, LeakyReluBackward, GeluBackward, GeluTanhBackward, SiluBackward,
  Count
};
// clang-format on

/// A floating-point loop reads `real` and any other `integer`.
union Parameter {
  double real;
  int64_t integer;
};

struct InnerLoop {
  static constexpr int kMaxInputs = 3, kMaxParameters = 2;

  /// Null if the function has no loop for the dtype. Dividing an integer by zero gives zero.
  void (*run)(void* result, const void* const* inputs, int64_t count, const Parameter* parameters);
  /// Of the result, then of each input: bool for a truth value, else the dtype computed in.
  std::array<DType, 1 + kMaxInputs> dtypes;
  std::uint8_t inputs;
  /// The time that an element takes, counted in additions.
  std::uint8_t work;
};

struct PointwiseLoops {
  using ForDType = std::array<InnerLoop, static_cast<int>(Pointwise::Count)>;
  const ForDType& (*for_dtype)(DType dtype);

  template <Level>
  static const PointwiseLoops& at();
};

/// The loop that computes `function` for values of `dtype`, at the level in use.
const InnerLoop& inner_loop(Pointwise function, DType dtype);

}  // namespace limpid::kernels
