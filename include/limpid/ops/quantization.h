// The operators behind quantized_tensor.h. `size` is that of the matrix that the codes stand for.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// Gives the codes and the scales.
struct Quantize {
  static constexpr auto schema = "quantize(Tensor self, int bits) -> (Tensor, Tensor)";
  static constexpr Traits traits = kExpensive;
  int64_t bits;
  Specs shape(Operands in) const;
};

struct QuantizedLinear {
  static constexpr auto schema =
      "quantized_linear(Tensor input, Tensor codes, Tensor scales, Tensor? bias, int[] size)"
      " -> Tensor";
  static constexpr Traits traits = kExpensive;
  Dims size;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

/// Without indices, gives the whole matrix.
struct Dequantize {
  static constexpr auto schema =
      "dequantize(Tensor codes, Tensor scales, Tensor? indices, int[] size) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  Dims size;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
