// What the shape rules, kernels and derivatives of the losses share.
#pragma once

#include <limpid/ops/losses.h>

namespace limpid::ops {

/// Where the classes lie among scores of that rank.
constexpr int64_t class_dim(int64_t rank) { return rank > 1 ? 1 : 0; }

/// What a `reduction` of 0 (None), 1 (Mean) or 2 (Sum) does.
constexpr bool reduces(int64_t reduction) { return reduction != 0; }
constexpr bool averages(int64_t reduction) { return reduction == 1; }

/// The losses as they are, or their mean or sum.
Tensor reduced(const Tensor& losses, int64_t reduction);

}  // namespace limpid::ops
