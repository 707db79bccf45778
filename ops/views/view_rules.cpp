// The geometry of each view in views.h.
#include <limpid/ops/scatters.h>
#include "core/check.h"
#include "core/layouts.h"
#include "ops/views/views.h"

#include <algorithm>

namespace limpid::ops {
namespace {

void remove_dimension(Spec& spec, int64_t dim) {
  spec.sizes.erase_at(dim);
  spec.strides.erase_at(dim);
}

void append_dimension(Spec& spec, int64_t size, int64_t stride) {
  spec.sizes.push_back(size);
  spec.strides.push_back(stride);
}

// No storage bounds the strides of an empty tensor, so even a valid index can overflow.
void advance(Spec& spec, int64_t dim, int64_t steps) {
  spec.offset = checked_sum(spec.offset, checked_product(steps, spec.strides[dim]));
}

// A dimension that is left with one element is never stepped along, so any step is allowed.
void take_steps(Spec& spec, int64_t dim, int64_t count, int64_t step) {
  int64_t stride = 0;
  if (!__builtin_mul_overflow(spec.strides[dim], step, &stride)) spec.strides[dim] = stride;
  spec.sizes[dim] = count;
}

int64_t existing_dimension(const Spec& spec, int64_t dim) {
  require(spec.rank() > 0, "expected at least 1 dimension, got a 0-dim tensor");
  return wrap_dim(dim, spec.rank());
}

// The most common `view`, in two short loops: of row-major elements, as positive sizes that fit.
bool regroup_row_major(Spec& spec, const Dims& sizes) {
  int64_t count = 1, wanted = 1;
  for (int64_t d = spec.rank(); d-- > 0; count *= spec.sizes[d]) {
    if (spec.strides[d] != count) return false;
  }
  for (const int64_t size : sizes) {
    if (size <= 0 || __builtin_mul_overflow(wanted, size, &wanted)) return false;
  }
  if (wanted != count) return false;
  spec.sizes = sizes;
  spec.strides = sizes;
  for (int64_t d = std::ssize(sizes), stride = 1; d-- > 0; stride *= sizes[d])
    spec.strides[d] = stride;
  return true;
}

Geometry strided(const Dims& sizes, const Dims& strides, int64_t offset) {
  require(sizes.size() == strides.size(), "expected a stride for each of the sizes {}, got {}",
          sizes, strides);
  require(std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }) && offset >= 0,
          "expected no negative stride or offset, got strides {} and offset {}", strides, offset);
  product(sizes);
  return {sizes, strides, offset};
}

}  // namespace

Dims resolve_sizes(const Dims& sizes, int64_t numel) {
  Dims resolved = sizes;
  int64_t* open = std::ranges::find(resolved, -1);
  if (open != resolved.end()) {
    *open = 1;
    require(std::ranges::count(resolved, -1) == 0, "expected at most one -1, got sizes {}", sizes);
    const int64_t known = product(resolved);
    require(known > 0, "cannot work out the -1 in sizes {}, which hold no elements", sizes);
    *open = numel / known;
  }
  require(product(resolved) == numel, "cannot arrange {} elements as sizes {}", numel, sizes);
  return resolved;
}

bool View::fits(const Spec& spec) const {
  return spec.is_contiguous() || reshaped_strides(spec, resolve_sizes(size, spec.numel()));
}

void View::view(Spec& spec) const {
  if (regroup_row_major(spec, size)) return;
  const Dims sizes = resolve_sizes(size, spec.numel());
  const std::optional<Dims> strides = reshaped_strides(spec, sizes);
  require(strides.has_value(),
          "cannot see sizes {} with strides {} as {} without a copy; use reshape", spec.sizes,
          spec.strides, size);
  spec.sizes = sizes;
  spec.strides = *strides;
}

bool ViewDType::fits(const Spec& spec) const {
  if (element_size(dtype) == element_size(spec.dtype) || spec.rank() == 0) return true;
  const int64_t ratio = std::max<int64_t>(element_size(dtype) / element_size(spec.dtype), 1);
  const auto whole = [&](int64_t count) { return count % ratio == 0; };
  return spec.strides.back() == 1 && whole(spec.offset) &&
         std::all_of(spec.strides.begin(), spec.strides.end() - 1, whole);
}

void ViewDType::view(Spec& spec) const {
  const int64_t from = element_size(spec.dtype), to = element_size(dtype);
  if (from != to) {
    require(spec.rank() > 0 && checked_product(spec.sizes.back(), from) % to == 0,
            "cannot see {} as {}: the last dimension must hold a whole number of those", spec,
            dtype);
    require(fits(spec),
            "cannot see {} with strides {} and offset {} as {} without a copy; clone a contiguous "
            "tensor first",
            spec, spec.strides, spec.offset, dtype);
    for (int64_t& stride : spec.strides) stride = checked_product(stride, from) / to;
    spec.strides.back() = 1;
    spec.sizes.back() = spec.sizes.back() * from / to;
    spec.offset = checked_product(spec.offset, from) / to;
  }
  spec.dtype = dtype;
}

void T::view(Spec& spec) const {
  require(spec.rank() <= 2, "expected at most 2 dimensions, got sizes {}; use transpose",
          spec.sizes);
  Transpose{0, -1}.view(spec);
}

void Transpose::view(Spec& spec) const {
  const int64_t a = wrap_dim(dim0, spec.rank()), b = wrap_dim(dim1, spec.rank());
  if (a == b) return;
  std::swap(spec.sizes[a], spec.sizes[b]);
  std::swap(spec.strides[a], spec.strides[b]);
}

void Permute::view(Spec& spec) const {
  const Geometry old = spec;
  require(dims.size() == old.sizes.size(),
          "expected an order for the {} dimensions of sizes {}, got {}", old.rank(), old.sizes,
          dims);
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = wrap_dim(dims[i], old.rank());
    require((seen >> dim & 1) == 0, "expected each dimension once, got {}", dims);
    seen |= std::uint64_t{1} << dim;
    spec.sizes[i] = old.sizes[dim];
    spec.strides[i] = old.strides[dim];
  }
}

Permute Permute::inverse(const Spec& base) const {
  Dims back = dims;
  for (int64_t i = 0; i < base.rank(); ++i) back[wrap_dim(dims[i], base.rank())] = i;
  return {back};
}

void Select::view(Spec& spec) const {
  const int64_t d = existing_dimension(spec, dim), size = spec.sizes[d];
  require(index >= -size && index < size, "index {} is out of range for dimension {} of sizes {}",
          index, dim, spec.sizes);
  advance(spec, d, index < 0 ? index + size : index);
  remove_dimension(spec, d);
}

BoundOp Select::inverse(const Spec&) const { return SelectScatter{dim, index}; }

void Slice::view(Spec& spec) const {
  const int64_t d = existing_dimension(spec, dim), size = spec.sizes[d];
  require(step > 0, "expected a positive step, got {}; to reverse, use flip", step);
  const auto clamped = [&](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const int64_t first = clamped(start.value_or(0)), length = clamped(end.value_or(size)) - first;
  advance(spec, d, first);
  take_steps(spec, d, length <= 0 ? 0 : step == 1 ? length : (length - 1) / step + 1, step);
}

BoundOp Slice::inverse(const Spec&) const { return SliceScatter{dim, start, end, step}; }

void Expand::view(Spec& spec) const {
  Dims sizes = size;
  const int64_t added = std::ssize(sizes) - spec.rank();
  for (int64_t d = 0; added >= 0 && d < spec.rank(); ++d) {
    if (sizes[added + d] == -1) sizes[added + d] = spec.sizes[d];
  }
  require(broadcasts_to(spec.sizes, sizes),
          "cannot expand sizes {} to {}; only a size of 1 can grow", spec.sizes, size);
  product(sizes);
  spec.strides = broadcast_strides(spec, sizes);
  spec.sizes = sizes;
}

void Squeeze::view(Spec& spec) const {
  for (int64_t d = spec.rank(); d-- > 0;) SqueezeDim{d}.view(spec);
}

void SqueezeDim::view(Spec& spec) const {
  const int64_t d = wrap_dim(dim, spec.rank());
  if (spec.rank() > 0 && spec.sizes[d] == 1) remove_dimension(spec, d);
}

void Unsqueeze::view(Spec& spec) const {
  const int64_t d = wrap_dim(dim, spec.rank() + 1);
  spec.strides.insert_at(d, d < spec.rank() ? checked_product(spec.sizes[d], spec.strides[d]) : 1);
  spec.sizes.insert_at(d, 1);
}

void Diagonal::view(Spec& spec) const {
  const int64_t rows = existing_dimension(spec, dim1), columns = existing_dimension(spec, dim2);
  require(rows != columns, "expected two different dimensions, got {} and {}", dim1, dim2);
  const int64_t length =
      std::max<int64_t>(0, offset >= 0 ? std::min(spec.sizes[rows], spec.sizes[columns] - offset)
                                       : std::min(spec.sizes[rows] + offset, spec.sizes[columns]));
  if (length > 0) advance(spec, offset >= 0 ? columns : rows, std::abs(offset));
  append_dimension(spec, length, checked_sum(spec.strides[rows], spec.strides[columns]));
  remove_dimension(spec, std::max(rows, columns));
  remove_dimension(spec, std::min(rows, columns));
}

BoundOp Diagonal::inverse(const Spec&) const { return DiagonalScatter{offset, dim1, dim2}; }

void Unfold::view(Spec& spec) const {
  const int64_t d = wrap_dim(dimension, spec.rank());
  const int64_t length = spec.rank() == 0 ? 1 : spec.sizes[d];
  require(size >= 0 && size <= length, "expected a window of 0 to {} elements, got {}", length,
          size);
  require(step > 0, "expected a positive step, got {}", step);
  if (spec.rank() == 0) return append_dimension(spec, size, 1);
  append_dimension(spec, size, spec.strides[d]);
  take_steps(spec, d, (length - size) / step + 1, step);
}

BoundOp Unfold::inverse(const Spec&) const { return UnfoldScatter{dimension, size, step}; }

void Window::view(Spec& spec) const {
  require(spec.rank() == 1, "expected a 1-D tensor, got sizes {}", spec.sizes);
  Geometry window = strided(size, stride, offset);
  const int64_t extent = window.extent(), step = spec.strides[0];
  require(extent == 0 || checked_sum(offset, extent) <= spec.sizes[0],
          "sizes {} with strides {} and offset {} reach past {} elements", size, stride, offset,
          spec.sizes[0]);
  for (int64_t& each : window.strides) each = checked_product(each, step);
  window.offset = checked_sum(spec.offset, checked_product(offset, step));
  spec = {window, spec.dtype};
}

BoundOp Window::inverse(const Spec&) const { return WindowScatter{size, stride, offset}; }

void AsStrided::view(Spec& spec) const {
  spec = {strided(size, stride, storage_offset.value_or(spec.offset)), spec.dtype};
}

void Resize::view(Spec& spec) const {
  if (spec.sizes == size) return;
  spec.strides = Spec(size, spec.dtype).strides;
  spec.sizes = size;
}

}  // namespace limpid::ops
