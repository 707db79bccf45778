// `replay PROGRAM INPUTS RESULTS` has none of a saved program's code. It calls the program on each
// row of the tensors in INPUTS, which are in the order of their names, and saves its first results.
#include <limpid/interop/program_file.h>
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const limpid::ExportedProgram program = limpid::load_program(argv[1]);
  const auto all = limpid::load_safetensors(argv[2]).tensors;
  std::vector<limpid::Tensor> results;
  for (int64_t step = 0; step < all.begin()->second.size(0); ++step) {
    std::vector<limpid::Tensor> inputs;
    inputs.reserve(all.size());
    for (const auto& [name, rows] : all) inputs.push_back(rows[step]);
    results.push_back(program(inputs)[0]);
  }
  limpid::save_safetensors(argv[3], {{"results", limpid::stack(results)}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
