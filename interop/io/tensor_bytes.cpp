#include "interop/io/tensor_bytes.h"

#include <limpid/dispatch/ops/literals.h>
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid::detail {

Tensor read_elements(const FileBytes& elements, const Spec& spec) {
  const std::span<const std::byte> bytes = elements.bytes;
  const bool aligned =
      reinterpret_cast<std::uintptr_t>(bytes.data()) % element_size(spec.dtype) == 0;
  if (elements.keeper && aligned && !bytes.empty() && spec.dtype != kBool) {
    return from_blob(
        const_cast<std::byte*>(bytes.data()), spec.sizes, spec.strides,
        [keeper = elements.keeper](void*) {}, spec.dtype);
  }
  Tensor copy = allocate(spec);
  if (spec.dtype == kBool) {  // A file may hold any byte, but a bool must be 0 or 1.
    std::ranges::transform(bytes, data<bool>(copy), [](std::byte b) { return b != std::byte{0}; });
  } else {
    std::ranges::copy(bytes, data(copy));
  }
  return copy;
}

void write_elements(AtomicFile& file, const Tensor& tensor) {
  const Tensor value = readable(tensor);
  if (value.numel() == 0) return;
  const BackendGuard backend;
  const Tensor dense = value.contiguous();
  file.write({data<char>(dense), static_cast<std::size_t>(dense.nbytes())});
}

}  // namespace limpid::detail
