// What the sources of the layers share. Internal to the library.
#pragma once

#include <limpid/nn/init.h>
#include <limpid/nn/module.h>
#include <limpid/ops/functions.h>
#include "core/check.h"

#include <cmath>

namespace limpid::nn::detail {

/// As `require`, for a check that no operator encloses.
template <class... Args>
void expect(std::string_view who, bool holds, const char* format, const Args&... args) {
  if (!holds) throw Error(who, text(format, args...));
}

/// Registers a parameter whose elements are not set, or an undefined one if it is not `wanted`.
inline Tensor add_parameter(Module& owner, std::string name, const Dims& sizes,
                            bool wanted = true) {
  return owner.register_parameter(std::move(name), wanted ? empty(sizes) : Tensor(), wanted);
}

/// Draws each of the defined tensors from within 1 / sqrt(fan) of zero.
inline void draw_for_fan(int64_t fan, const std::vector<Tensor>& tensors) {
  const double bound = fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) init::uniform_(tensor, -bound, bound);
  }
}

/// The names that `pad` has for the modes, in the order in which options list them.
inline constexpr std::array kPadModes{"constant", "reflect", "replicate", "circular"};

}  // namespace limpid::nn::detail
