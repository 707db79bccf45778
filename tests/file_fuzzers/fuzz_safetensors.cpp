// Reads any bytes as a safetensors file, and then every element of what loads.
#include <limpid/limpid.h>
#include "interop/safetensors/format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  using namespace limpid::detail;
  limpid::Safetensors contents;
  try {
    contents = read_safetensors(*open_bytes({data, size}), /*skip_unsupported=*/true);
  } catch (const limpid::Error&) {
    return 0;
  }
  for (const auto& [name, tensor] : contents.tensors) {
    if (tensor.nbytes() > 4 * static_cast<std::int64_t>(size)) std::abort();  // 4 bits become 16.
    tensor.to_vector<double>();
  }
  return 0;
}
