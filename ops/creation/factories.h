// What the functions that make tensors share.
#pragma once

#include <limpid/dispatch/call.h>
#include <limpid/ops/factories.h>

namespace limpid::ops {

/// The result of `make()`, on the device and with the need for gradients that `options` ask for.
template <class Make>
Tensor with_options(const TensorOptions& options, const Make& make) {
  const IncludeGuard device(options.device() == kMeta ? KeySet(Key::Meta) : KeySet());
  Tensor result = make();
  if (options.requires_grad()) result.requires_grad_();
  return result;
}

/// The dtype that a number has when nothing else decides: bool, int64 or float32.
inline DType default_dtype(const Scalar& value) {
  return value.is_floating() ? kFloat32 : value.dtype();
}

}  // namespace limpid::ops
