// Tensors by name: parameters, buffers, or the contents of a file.
#pragma once

#include <limpid/core/tensor.h>

#include <map>
#include <string>

namespace limpid {

using NamedTensors = std::map<std::string, Tensor>;

}  // namespace limpid
