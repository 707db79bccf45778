// Reads any bytes as an .npz file, and then every element of what loads.
#include <limpid/limpid.h>
#include "interop/numpy/npz.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  using namespace limpid::detail;
  limpid::NamedTensors arrays;
  try {
    const ZipArchive archive(std::span(data, size));
    arrays = read_npz(archive, array_names(archive));
  } catch (const limpid::Error&) {
    return 0;
  }
  std::size_t bytes = 0;
  for (const auto& [name, tensor] : arrays) {
    bytes += tensor.nbytes();
    if (bytes > 2 * kMaxDeflateRatio * size) std::abort();
    if (tensor.numel() > 0) tensor.max();
  }
  return 0;
}
