// Reads any bytes as the index of a checkpoint, in a folder that has the shards "a" and "b".
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>
#include "support/scratch_folder.h"

namespace {

using namespace limpid;

struct Shards : test::ScratchFolder {
  Shards() {
    const Tensor tied = ones({2, 3});
    save_safetensors(*this / "a", {{"x", tied}, {"y", tied}}, {{"dropped", "x"}});
    save_safetensors(*this / "b", {{"x", arange(3)}, {"z", zeros({})}});
  }
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) try {
  static const Shards folder;
  folder.write("other.safetensors.index.json", {data, size});
  for (const auto& [name, tensor] : load_safetensors(folder.path()).tensors)
    tensor.to_vector<double>();
  return 0;
} catch (const Error&) {
  return 0;
}
