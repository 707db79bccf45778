// Finds views that lead from one geometry on a storage to another.
#pragma once

#include <limpid/dispatch/operator.h>

#include <optional>
#include <vector>

namespace limpid::recording {

/// Whether the tensor has each of the storage's first `bytes` bytes just once, and no others.
bool covers(const Spec& spec, int64_t bytes);

/// `whole` covers its storage. Nothing if no reshape, selection, permutation and expansion, in that
/// order, gives the elements of `part`, as for windows that overlap.
std::optional<std::vector<BoundOp>> view_steps(const Spec& whole, const Spec& part);

/// The same for all geometries that reach the same elements by splitting, merging or permuting
/// dimensions.
Spec element_set(const Spec& spec);

}  // namespace limpid::recording
