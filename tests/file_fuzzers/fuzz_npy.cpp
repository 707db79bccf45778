// Reads any bytes as an .npy file, and then every element of what loads.
#include <limpid/limpid.h>
#include "interop/numpy/format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  limpid::Tensor tensor;
  try {
    tensor = limpid::detail::read_npy(*limpid::detail::open_bytes({data, size}));
  } catch (const limpid::Error&) {
    return 0;
  }
  if (tensor.nbytes() > 2 * static_cast<std::int64_t>(size)) std::abort();
  tensor.to_vector<double>();
  return 0;
}
