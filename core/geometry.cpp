#include <limpid/core/geometry.h>

#include "core/check.h"
#include "core/layouts.h"

#include <algorithm>

namespace limpid {

int64_t Dims::at(std::size_t i) const {
  if (i >= size()) throw Error("at", text("there is no element {} in {}", i, *this));
  return (*this)[i];
}

int64_t product(const Dims& sizes) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    require(size >= 0, "expected sizes that are not negative, got {}", sizes);
    empty |= size == 0;
    require(!__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count),
            "the number of elements overflows for sizes {}", sizes);
  }
  return empty ? 0 : count;
}

int64_t Geometry::numel() const { return product(sizes); }

int64_t Geometry::extent() const {
  int64_t extent = 1;
  for (std::size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == 0) return 0;
    extent = checked_sum(extent, checked_product(sizes[d] - 1, strides[d]));
  }
  return extent;
}

bool Geometry::is_contiguous() const {
  int64_t expected = 1;
  bool in_order = true;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    in_order &= sizes[d] == 1 || strides[d] == expected;
    expected *= sizes[d];
  }
  return in_order || expected == 0;
}

// GCC would first clear a Geometry in braces, with an instruction that is slow to start.
Spec::Spec(const Dims& sizes, DType dtype) : dtype(dtype) {
  this->sizes = strides = sizes;
  int64_t stride = 1;
  int64_t* const steps = strides.data();
  for (std::size_t d = sizes.size(); d-- > 0;) {
    const int64_t size = std::exchange(steps[d], stride);
    if (size < 0 || __builtin_mul_overflow(stride, std::max<int64_t>(size, 1), &stride)) {
      product(sizes);  // Throws the specific error.
    }
  }
}

int64_t Spec::storage_bytes() const {
  const int64_t span = extent();
  return span == 0 ? 0 : checked_product(checked_sum(offset, span), element_size(dtype));
}

Dims broadcast_sizes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims sizes = a.size() < b.size() ? b : a;
  int64_t* size = sizes.end() - shorter.size();
  for (const int64_t other : shorter) {
    require(*size == other || *size == 1 || other == 1, "cannot broadcast sizes {} with {}", a, b);
    if (*size == 1) *size = other;
    ++size;
  }
  return sizes;
}

bool broadcasts_to(const Dims& from, const Dims& to) {
  return from.size() <= to.size() &&
         std::equal(from.begin(), from.end(), to.end() - from.size(),
                    [](int64_t size, int64_t wanted) { return size == wanted || size == 1; });
}

Dims broadcast_strides(const Geometry& geometry, const Dims& sizes) {
  Dims strides = Dims::filled(sizes.size(), 0);
  const std::size_t added = sizes.size() - geometry.sizes.size();
  for (std::size_t d = 0; d < geometry.sizes.size(); ++d) {
    if (geometry.sizes[d] == sizes[added + d]) strides[added + d] = geometry.strides[d];
  }
  return strides;
}

// From the inside out, the old dimensions fall into runs of evenly spaced elements. Each new
// dimension must be cut from a single run.
std::optional<Dims> reshaped_strides(const Geometry& geometry, const Dims& sizes) {
  if (geometry.is_contiguous()) return Spec(sizes, kBool).strides;
  Dims strides = sizes;
  int64_t old_dim = geometry.rank() - 1;
  int64_t stride = geometry.strides.back(), left_in_run = 1;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    while (left_in_run % sizes[d] != 0) {
      const int64_t size = geometry.sizes[old_dim], step = geometry.strides[old_dim--];
      if (size == 1) continue;
      if (left_in_run == 1) stride = step;
      if (step != stride * left_in_run) return std::nullopt;
      left_in_run *= size;
    }
    strides[d] = stride;
    stride *= sizes[d];
    left_in_run /= sizes[d];
  }
  return strides;
}

bool same_elements(const Spec& a, const Spec& b) {
  if (a.offset != b.offset || a.dtype != b.dtype || a.sizes != b.sizes) return false;
  for (std::size_t d = 0; d < a.sizes.size(); ++d) {
    if (a.sizes[d] > 1 && a.strides[d] != b.strides[d]) return false;
  }
  return true;
}

}  // namespace limpid
