// Queries on memory layout and overlap. Internal to the library.
#pragma once

#include <limpid/core/geometry.h>
#include <limpid/core/storage.h>

namespace limpid {

bool broadcasts_to(const Dims& from, const Dims& to);
/// The strides that broadcast `geometry` to `sizes`.
Dims broadcast_strides(const Geometry& geometry, const Dims& sizes);

/// The strides that view `geometry` as `sizes` in the same row-major order, if there are any.
std::optional<Dims> reshaped_strides(const Geometry& geometry, const Dims& sizes);

/// Whether two tensors on one storage share a byte. The answer is exact.
bool overlap(const Spec& a, const Spec& b);

/// Whether the two address the same elements in the same order. Unlike ==, this ignores the stride
/// of a dimension of size 1.
bool same_elements(const Spec& a, const Spec& b);

inline int64_t byte_offset(const Spec& spec) { return spec.offset * element_size(spec.dtype); }

/// Compares addresses, so it also detects two storages over the same external memory.
inline bool share_bytes(const detail::Storage& a, const detail::Storage& b) {
  const auto first = reinterpret_cast<std::uintptr_t>(a.data());
  const auto second = reinterpret_cast<std::uintptr_t>(b.data());
  return first < second + b.size() && second < first + a.size() && first != 0 && second != 0;
}

}  // namespace limpid
