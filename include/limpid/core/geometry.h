// A tensor's layout in its storage. Sizes, strides and offset count elements, and are not negative.
#pragma once

#include <limpid/core/dims.h>

namespace limpid {

inline constexpr int64_t kMaxRank = 64;

struct Geometry {
  Dims sizes;
  Dims strides;
  int64_t offset = 0;

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  int64_t numel() const;
  /// The distance from the first element to just past the last; 0 if there is none.
  int64_t extent() const;
  bool is_contiguous() const;
  /// Whether two elements share a memory location. The test is exact.
  bool overlaps_itself() const;

  bool operator==(const Geometry&) const = default;
};

/// A tensor's metadata, without its storage. Shape rules return one for each result.
struct Spec : Geometry {
  DType dtype = kFloat32;

  Spec() {}
  /// Contiguous. Throws on a negative size, or if the product of the sizes overflows.
  Spec(const Dims& sizes, DType dtype);
  Spec(std::initializer_list<int64_t> sizes, DType dtype) : Spec(Dims(sizes), dtype) {}
  Spec(Geometry geometry, DType dtype) : Geometry(std::move(geometry)), dtype(dtype) {}

  /// The smallest storage that holds it, in bytes.
  int64_t storage_bytes() const;

  bool operator==(const Spec&) const = default;
};

/// The number of elements. Throws on a negative size, or if the product overflows.
int64_t product(const Dims& sizes);

/// The sizes that both broadcast to.
Dims broadcast_sizes(const Dims& a, const Dims& b);

}  // namespace limpid
