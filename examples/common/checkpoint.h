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

}  // namespace examples
