// Reads any bytes as an .npy file, and then every element of what loads.
#include <limpid/limpid.h>
#include "interop/npy_format.h"

extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, std::size_t size) {
  limpid::Tensor tensor;
  try {
    tensor = limpid::detail::read_npy({data, size});
  } catch (const limpid::Error&) {
    return 0;
  }
  if (tensor.nbytes() > static_cast<std::int64_t>(size)) std::abort();
  tensor.to_vector<double>();
  return 0;
}
