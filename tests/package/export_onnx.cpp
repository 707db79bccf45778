// Writes a model to the given path, to show that an installed limpid::onnx links and runs.
#include <limpid/interop/onnx.h>
#include <limpid/limpid.h>

int main(int /*argc*/, char** argv) {
  const auto twice = [](const limpid::Tensor& x) { x.mul_(2); };
  limpid::save_onnx(argv[1], limpid::export_program(twice, limpid::ones({2})));
}
