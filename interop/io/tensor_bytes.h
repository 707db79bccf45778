// A tensor's elements as files hold them: dense and little-endian. Internal to the library.
#pragma once

#include <limpid/core/tensor.h>
#include "interop/io/atomic_file.h"
#include "interop/io/mapped_file.h"

#include <bit>

namespace limpid::detail {

static_assert(std::endian::native == std::endian::little);

/// A tensor with a storage of its own, from the `spec.storage_bytes()` bytes of `elements`. It lies
/// on them if they have a keeper and kernels can take them as they are, and otherwise on a copy.
Tensor read_elements(const FileBytes& elements, const Spec& spec);

/// Appends the tensor's current values in row-major order. No mode sees the copy that this may
/// take.
void write_elements(AtomicFile& file, const Tensor& tensor);

}  // namespace limpid::detail
