// What the interpolations come down to, one dimension at a time.
#pragma once

#include <limpid/dispatch/operator.h>

namespace limpid::ops {

/// From [outer, size, inner] to [outer, results, inner]. Result r is the sum of the slices that row
/// r of `index` names, each times its `weight`. Both tables are [results, taps].
struct Resample {
  static constexpr auto schema = "resample(Tensor self, Tensor index, Tensor weight) -> Tensor";
  static constexpr Traits traits = kChecksValues;
  Spec shape(Operands in) const;
  Tensor decompose(Operands in) const;
};

}  // namespace limpid::ops
