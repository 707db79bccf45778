// Decides whether two programs for the same sizes compute the same. Internal to the library.
//
// The library takes shortcuts that depend on sizes: at a size of 1, `contiguous` copies nothing
// and a gradient needs no sum. So each value gets a digest of how its elements are computed, which
// sees through copies, views, sums of one element, shared nodes and the choice of what to save for
// the backward pass. Equal digests mean equal elements.
#pragma once

#include "graph/program/program.h"

namespace limpid::sizes {

/// Empty if the two have the same results, writes, gradients and effects, or else says where they
/// part. Whether a result is a view or a copy does not count. A float that `agrees` with one of
/// `floats` is taken for that.
std::string difference(const detail::Program& traced, const detail::Program& general,
                       std::span<const Scalar> floats);

/// The operator at which two graphs first part, or an empty name.
std::string first_other_node(const Graph& a, const Graph& b, bool counts_attributes);

}  // namespace limpid::sizes
