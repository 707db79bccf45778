// What attention and its derivative share.
#pragma once

#include <limpid/ops/attention.h>

namespace limpid::ops {

/// A key or a value with each head repeated for the heads of `query` that it serves.
Tensor repeat_heads(const Tensor& shared, const Tensor& query);

}  // namespace limpid::ops
