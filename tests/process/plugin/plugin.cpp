// A plugin with its own copy of the library.
#include <limpid/limpid.h>

namespace {

using namespace limpid;

// Computed on several threads while the loader holds its lock.
const Tensor kProduct = ones({400, 400}).mm(ones({400, 400}));

}  // namespace

extern "C" bool plugin_works() {
  const Tensor x = kProduct[0].clone();
  const OpLog log;
  const FunctionalizeGuard guard;
  call_by_name("add_.Scalar", {x, 1});
  return log.names() == std::vector<std::string>{"add.Scalar"} && x.max().item<int>() == 401;
}
