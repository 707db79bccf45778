#include "interop/io/tensor_bytes.h"

#include <limpid/dispatch/ops/literals.h>
#include "core/check.h"
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid::detail {

int64_t stored_bytes(const Dims& sizes, const StoredType& type) {
  const int64_t bits = checked_product(Spec(sizes, type.dtype).numel(), type.bits);
  require(bits % 8 == 0, "expected {} elements of sizes {} to fill whole bytes",
          type.safetensors_name, sizes);
  return bits / 8;
}

Tensor read_elements(ByteReader& file, const Dims& sizes, const StoredType& type,
                     std::endian order) {
  const int64_t count = stored_bytes(sizes, type);
  file.require_left(count, "data");
  Dims tensor_sizes = sizes;
  if (type.kind == StoredType::Complex) tensor_sizes.push_back(2);

  const bool is_ready = type.kind == StoredType::Native && type.dtype != kBool &&
                        order == std::endian::little && count > 0;
  if (const auto mapped = is_ready ? file.share(count, element_size(type.dtype)) : nullptr) {
    return from_blob(
        mapped.get(), tensor_sizes, [mapped](void*) {}, type.dtype);
  }
  Tensor tensor = allocate({tensor_sizes, type.dtype});
  tensor.impl()->storage().wrapped_in_scope = thread_state.scope;
  const std::span<std::byte> stored = bytes_of(tensor).first(count);
  file.read(stored);
  for (int64_t at = 0; order == std::endian::big && at < count; at += type.bits / 8) {
    std::ranges::reverse(stored.subspan(at, type.bits / 8));
  }
  return widen(type, bytes_of(tensor)) ? tensor : Tensor();
}

Tensor dense_value(const Tensor& tensor) {
  const Tensor value = readable(tensor);
  const BackendGuard backend;
  return value.contiguous();
}

std::span<std::byte> bytes_of(const Tensor& dense) {
  if (dense.numel() == 0) return {};
  return {data(dense), static_cast<std::size_t>(dense.nbytes())};
}

void write_elements(AtomicFile& file, const Tensor& tensor) {
  const Tensor dense = dense_value(tensor);
  const std::span<const std::byte> bytes = bytes_of(dense);
  file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace limpid::detail
