// Takes a network's parameters and buffers from a file.
#pragma once

#include <limpid/interop/safetensors.h>

#include <sstream>
#include <stdexcept>

namespace examples {

/// A checkpoint's tensor, which must have the sizes that the network expects.
inline limpid::Tensor tensor_of_sizes(const limpid::Safetensors& checkpoint,
                                      const std::string& name, const limpid::Dims& sizes) {
  limpid::Tensor tensor = checkpoint.at(name);
  if (tensor.sizes() == sizes) return tensor;
  std::ostringstream message;
  message << checkpoint.path.string() << ": expected " << name << " to have sizes " << sizes
          << ", got " << tensor.sizes();
  throw std::runtime_error(message.str());
}

/// Likewise, as float32. Integers are quantised weights, which mean nothing without their scales.
inline limpid::Tensor weight_of_sizes(const limpid::Safetensors& checkpoint,
                                      const std::string& name, const limpid::Dims& sizes) {
  const limpid::Tensor tensor = tensor_of_sizes(checkpoint, name, sizes);
  if (tensor.is_floating_point()) return tensor.to(limpid::kFloat32);
  throw std::runtime_error(checkpoint.path.string() + ": expected " + name +
                           " to hold floats; quantised weights are not supported");
}

}  // namespace examples
