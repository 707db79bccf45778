// limpid's side of broad.py: `broad_probe FOLDER THREADS` answers each request with a number.
//
//   load PROGRAM  runs it on FOLDER/inputs, and writes FOLDER/results; 1, or 0 if that is refused
//   time CALLS    the seconds of the quickest of that many calls
#include <limpid/interop/pt2.h>
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>
#include "stopwatch.h"

#include <cmath>
#include <iostream>
#include <optional>

namespace {

using namespace limpid;

Tensor with_layout(const Safetensors& file, const std::string& name) {
  const Tensor saved = file.at(name + ".order");
  std::vector<int64_t> order(saved.numel());
  for (int64_t d = 0; d < saved.numel(); ++d) order[d] = saved[d].item<int64_t>();
  return file.at(name).permute(order).detach();
}

class Workload {
 public:
  Workload(const std::string& program, const Safetensors& file) : program_(load_pt2(program)) {
    if (file.tensors.contains("seed")) seed_ = with_layout(file, "seed");
    for (std::size_t i = 0; i < program_.input_names().size(); ++i) {
      Tensor& input = inputs_.emplace_back(with_layout(file, std::to_string(i)));
      if (seed_.defined() && input.is_floating_point()) leaves_.push_back(input.requires_grad_());
    }
  }

  std::vector<Tensor> run() const {
    std::vector<Tensor> results = program_(inputs_);
    if (leaves_.empty()) return results;
    for (const Tensor& grad : autograd::grad(results, leaves_, {seed_})) results.push_back(grad);
    return results;
  }

 private:
  Pt2Program program_;
  std::vector<Tensor> inputs_, leaves_;
  Tensor seed_;
};

void save(const std::filesystem::path& file, const std::vector<Tensor>& results) {
  NamedTensors named;
  for (const Tensor& result : results) named.emplace(std::to_string(named.size()), result);
  save_safetensors(file, named);
}

double quickest(const Workload& workload, int calls) {
  double best = INFINITY;
  while (calls-- > 0) best = std::min(best, bench::seconds([&] { workload.run(); }));
  return best;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return EXIT_FAILURE;
  const std::filesystem::path folder = argv[1];
  set_num_threads(std::stoi(argv[2]));
  std::optional<Workload> workload;
  for (std::string verb, rest; std::getline(std::cin >> verb >> std::ws, rest);) {
    double answer = 1;
    try {
      if (verb == "load") {
        workload.emplace(rest, load_safetensors(folder / "inputs"));
        save(folder / "results", workload->run());
      } else {
        answer = quickest(workload.value(), std::stoi(rest));
      }
    } catch (const Error& error) {
      std::cerr << error.what() << '\n';
      answer = 0;
    }
    std::cout << answer << '\n' << std::flush;
  }
}
