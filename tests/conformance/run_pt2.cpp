// run_pt2 [--mode MODE] MODEL.pt2 IN0 OUT0 IN1 OUT1 ...
//
// Loads the program once and calls it on each input file in turn. Inputs and results are
// safetensors files, with the keys "0", "1" and so on.
#include <limpid/graph/compile.h>
#include <limpid/interop/program_file.h>
#include <limpid/interop/pt2.h>
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>

#include <iostream>

#include "reference_device.h"

namespace {

using namespace limpid;
using std::filesystem::path;
using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(const Tensors&)>;

// It is converted once, for all calls.
Function saved(const Pt2Program& model, const path& file) {
  constexpr int64_t kLargestSize = 64;
  save_program(file, model.exported(kLargestSize));
  const ExportedProgram loaded = load_program(file);
  std::filesystem::remove(file);
  return loaded;
}

Function on_device(const Pt2Program& model, Device device) {
  return [moved = model.to(device), device](Tensors inputs) {
    for (Tensor& input : inputs) input = input.to(device);
    return moved(inputs);
  };
}

Function in_mode(const std::string& mode, const Pt2Program& model, const path& scratch) {
  if (mode == "eager") return model;
  if (mode == "mutations_and_views") return functionalize(model, Remove::MutationsAndViews);
  if (mode == "compiled") return compile(model);
  if (mode == "device") return on_device(model, reference::device());
  if (mode == "lazy_device")
    return on_device(
        model, register_device("lazy", std::make_shared<reference::Backend>(), {.lazy = true}));
  if (mode == "saved") return saved(model, scratch);
  throw std::invalid_argument(
      "expected eager, mutations_and_views, compiled, device, lazy_device or saved, got " + mode);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  std::string mode = "eager";
  if (words.size() >= 2 && words[0] == "--mode") {
    mode = words[1];
    words.erase(words.begin(), words.begin() + 2);
  }
  if (words.size() < 3 || words.size() % 2 == 0) {
    throw std::invalid_argument("usage: run_pt2 [--mode MODE] MODEL.pt2 IN0 OUT0 IN1 OUT1 ...");
  }
  const NoGradGuard inference;
  const Function function = in_mode(mode, load_pt2(words[0]), words[2] + ".limpid");
  for (std::size_t i = 1; i < words.size(); i += 2) {
    const Safetensors file = load_safetensors(words[i]);
    Tensors inputs;
    while (inputs.size() < file.tensors.size())
      inputs.push_back(file.at(std::to_string(inputs.size())));
    NamedTensors results;
    for (const Tensor& result : function(inputs))
      results.emplace(std::to_string(results.size()), result.cpu());
    save_safetensors(words[i + 1], results);
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
