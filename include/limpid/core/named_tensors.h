// How parameters, buffers and the contents of a file are handed around.
#pragma once

#include <limpid/core/tensor.h>

#include <map>
#include <string>

namespace limpid {

using NamedTensors = std::map<std::string, Tensor>;

}  // namespace limpid
