// What the functions that make tensors share.
#pragma once

#include <limpid/dispatch/call.h>
#include <limpid/ops/factories.h>
#include "dispatch/placement.h"

namespace limpid::ops {

/// The result of `make()`, on the device and with the need for gradients that `options` ask for.
template <class Make>
Tensor with_options(const TensorOptions& options, const Make& make) {
  std::optional<detail::OnDevice> there;
  if (!options.device().is_cpu()) [[unlikely]]
    there.emplace(options.device());
  Tensor result = make();
  if (options.device_opt() && detail::storage_device(result) != options.device() &&
      !result.is_meta())
    result = result.to(options.device());
  if (options.requires_grad()) result.requires_grad_();
  return result;
}

/// The dtype that a number has when nothing else decides: bool, int64 or float32.
inline DType default_dtype(const Scalar& value) {
  return value.is_floating() ? kFloat32 : value.dtype();
}

}  // namespace limpid::ops
