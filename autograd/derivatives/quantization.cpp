// A quantized weight is a constant, and the rounding of the input counts as the identity.
#include <limpid/ops/quantization.h>

#include <limpid/autograd/derivative.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/quantized_tensor.h>
#include "ops/precision.h"

namespace limpid::autograd {
namespace {

Tensor to_input(const Backward<ops::QuantizedLinear>& b) {
  const Tensor grad = ops::precise(b.grad());
  return grad.matmul(dequantize({b.in(1), b.in(2), b.op.size, grad.dtype()}));
}

}  // namespace

void install_quantization() {
  derive<ops::Quantize>({});
  derive<ops::Dequantize>({});
  derive<ops::QuantizedLinear>(
      {{in(1) | in(2), to_input}, {}, {}, {{}, [](auto& b) { return b.grad(); }}});
}

}  // namespace limpid::autograd
