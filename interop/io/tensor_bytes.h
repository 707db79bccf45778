// A tensor's elements as files hold them: dense and little-endian. Internal to the library.
#pragma once

#include <limpid/core/tensor.h>
#include "interop/io/atomic_file.h"
#include "interop/io/byte_reader.h"
#include "interop/io/stored_type.h"

#include <bit>

namespace limpid::detail {

static_assert(std::endian::native == std::endian::little);

/// How many bytes a file needs for an array of these sizes. Refuses a part of a byte.
int64_t stored_bytes(const Dims& sizes, const StoredType& type);

/// Reads an array into a contiguous tensor with a storage of its own; a complex one gains a last
/// dimension of size 2. The tensor lies on a mapped file if it needs no conversion. It is undefined
/// if a uint64 is too large for an int64.
Tensor read_elements(ByteReader& file, const Dims& sizes, const StoredType& type,
                     std::endian order = std::endian::little);

/// A contiguous tensor in ordinary memory with the current values, for reading only. No mode sees
/// the copy that this may take.
Tensor dense_value(const Tensor& tensor);

/// The memory of a tensor that `dense_value` or `allocate` gave.
std::span<std::byte> bytes_of(const Tensor& dense);

/// Appends the tensor's current values in row-major order.
void write_elements(AtomicFile& file, const Tensor& tensor);

}  // namespace limpid::detail
