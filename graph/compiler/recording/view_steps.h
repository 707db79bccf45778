// Finds views that lead from one geometry on a storage to another.
#pragma once

#include <limpid/dispatch/operator.h>

#include <optional>
#include <vector>

namespace limpid::recording {

/// Whether the tensor covers exactly the storage's first `bytes` bytes, each once.
bool covers(const Spec& spec, int64_t bytes);

/// `whole` covers its storage. Nothing if no reshape, selection, permutation and expansion, in that
/// order, gives the elements of `part`, as for windows that overlap.
std::optional<std::vector<BoundOp>> view_steps(const Spec& whole, const Spec& part);

/// A canonical form, equal for all geometries that reach the same elements by splitting, merging or
/// permuting dimensions.
Spec element_set(const Spec& spec);

}  // namespace limpid::recording
