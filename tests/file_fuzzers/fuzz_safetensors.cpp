// Reads any bytes as a safetensors file, and then every element of what loads.
#include <limpid/limpid.h>
#include "interop/safetensors_format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  // With a keeper, tensors lie on the bytes as they do on a mapped file; without, they are copies.
  const auto own = std::make_shared<std::vector<std::byte>>(data, data + size);
  for (const limpid::detail::FileBytes& file : {limpid::detail::FileBytes{*own, own}, {*own}}) {
    limpid::Safetensors contents;
    try {
      contents = limpid::detail::read_safetensors(file);
    } catch (const limpid::Error&) {
      return 0;
    }
    std::size_t bytes = 0;
    for (const auto& [name, tensor] : contents.tensors) {
      bytes += tensor.nbytes();
      if (bytes > size) std::abort();
      tensor.to_vector<double>();
    }
  }
  return 0;
}
