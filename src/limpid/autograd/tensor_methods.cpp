// Tensor's methods that concern gradients.
#include <limpid/core/error.h>
#include <limpid/core/tensor.h>

namespace limpid {

const Tensor& Tensor::requires_grad_(bool on) const {
  if (on) throw Error("requires_grad_", "not implemented");
  return *this;
}

}  // namespace limpid
