// What the rules and the composites of the views share.
#pragma once

#include <limpid/ops/views.h>

namespace limpid::ops {

/// `sizes` with any -1 worked out, so that they hold `numel` elements.
Dims resolve_sizes(const Dims& sizes, int64_t numel);

}  // namespace limpid::ops
