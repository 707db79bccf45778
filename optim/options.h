// The check that every optimiser makes of its numeric options.
#pragma once

#include "core/check.h"

#include <cmath>

namespace limpid::optim {

inline void require_range(const char* optimizer, const char* option, double value,
                          double below = HUGE_VAL) {
  if (value >= 0 && value < below) return;
  throw Error(optimizer,
              text("expected {} to be at least 0 and below {}, got {}", option, below, value));
}

}  // namespace limpid::optim
