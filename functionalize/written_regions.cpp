#include "functionalize/written_regions.h"

#include "core/layouts.h"
#include "functionalize/claim.h"
#include "kernels/loops/copy.h"
#include "kernels/loops/strided_loop.h"

#include <algorithm>
#include <cstring>

namespace limpid::detail::functional {
namespace {

using kernels::layout_of;

// The same memory as bytes, with a last dimension for each element's bytes.
Spec as_bytes(Spec spec) {
  const int64_t size = element_size(spec.dtype);
  for (int64_t& stride : spec.strides) stride *= size;
  spec.sizes.push_back(size);
  spec.strides.push_back(1);
  spec.offset *= size;
  spec.dtype = kUInt8;
  return spec;
}

// The value with the strides that `spec` has.
Tensor laid_out(const Tensor& value, Spec spec) {
  spec.offset = value.storage_offset();
  if (same_elements(spec, value.spec())) return value;
  spec.offset = 0;
  Tensor copy = allocate(spec);
  kernels::copy(copy, value);
  return copy;
}

}  // namespace

std::size_t SpecHash::operator()(const Spec& spec) const {
  std::size_t hash = spec.offset;
  for (std::size_t d = 0; d < spec.sizes.size(); ++d) {
    hash = (hash * 1000003 + spec.sizes[d]) * 8191 + spec.strides[d];
  }
  return hash;
}

void WrittenRegions::add(const Spec& region, const Storage& storage) {
  regions_.insert(region);
  if (std::ssize(regions_) <= 64 + storage.size() / static_cast<int64_t>(sizeof(Spec))) return;
  if (!mask_.defined() || mask_.numel() < storage.size()) {
    const Tensor grown = allocate({storage.size(), kUInt8});
    kernels::fill(grown, 0);
    if (mask_.defined()) std::memcpy(data(grown), data(mask_), mask_.numel());
    mask_ = grown;
  }
  const std::uint8_t written = 1;
  for (const Spec& each : regions_) {
    const Spec bytes = as_bytes(each);
    kernels::strided_copy(data(mask_) + bytes.offset, layout_of(bytes), &written, {kUInt8});
  }
  regions_.clear();
}

void WrittenRegions::copy(const Tensor& value, const Spec& root, Storage& storage) const {
  if (regions_.contains(root)) return store(value, root, storage);
  const Tensor source = laid_out(value, root);
  const int64_t start = Bytes::of(root).begin;
  for (const Spec& region : regions_) {
    // In another dtype, the region need not be aligned in the value as it is in the storage.
    const Spec spec = region.dtype == root.dtype ? region : as_bytes(region);
    const int64_t at = Bytes::of(spec).begin;
    kernels::strided_copy(storage.data() + at, layout_of(spec), data(source) + (at - start),
                          layout_of(spec));
  }
  if (!mask_.defined()) return;
  const std::uint8_t *first = data<std::uint8_t>(mask_), *last = first + mask_.numel();
  for (const std::uint8_t* run = first; (run = std::find(run, last, 1)) != last;) {
    const int64_t at = run - first;
    run = std::find(run, last, 0);
    std::memcpy(storage.data() + at, data(source) + (at - start), run - first - at);
  }
}

void store(const Tensor& value, const Spec& spec, Storage& storage) {
  if (value.numel() == 0) return;
  kernels::strided_copy(storage.data() + byte_offset(spec), layout_of(spec), data(value),
                        layout_of(value));
}

}  // namespace limpid::detail::functional
