// limpid's side of peers.py. MODEL is a workload's name, or a .pt2 file with its inputs in DATA.
//
//   peers MODEL FILE                          saves the workload's inputs
//   peers MODEL MODE THREADS RESULTS [DATA]   takes turns, as peers_serve.py describes
#include <limpid/interop/pt2.h>

#include <iostream>
#include <stdexcept>

#include "models.h"
#include "stopwatch.h"

namespace {

constexpr int kFirstCalls = 4;

Workload workload_named(const std::string& name) {
  for (const auto& workloads : {all_workloads(), whole_models()}) {
    const auto found = std::ranges::find(workloads, name, &Workload::name);
    if (found != workloads.end()) return *found;
  }
  throw std::invalid_argument("there is no workload " + name + ", or no weights in $LIMPID_CACHE");
}

Workload pt2_workload(const std::string& program, const std::string& data) {
  const auto read = [data](Inputs& in) {
    const limpid::Safetensors file = limpid::load_safetensors(data);
    for (std::size_t i = 0; i < file.tensors.size(); ++i)
      in.tensors.push_back(file.at(std::to_string(i)).clone());
  };
  return {program, read, limpid::load_pt2(program)};
}

Tensors inputs_of(const Workload& workload) {
  Inputs inputs;
  workload.make_inputs(inputs);
  return inputs.tensors;
}

// Saves copies, since `compile` fuses nothing in memory that a pointer has reached.
void save(const Tensors& tensors, const std::string& file) {
  limpid::NamedTensors named;
  for (std::size_t i = 0; i < tensors.size(); ++i) named[std::to_string(i)] = tensors[i].clone();
  limpid::save_safetensors(file, named);
}

void take_turns(const Workload& workload, const std::string& mode, const std::string& file) {
  const Function step = in_mode(workload, mode);
  const Tensors inputs = inputs_of(workload);
  Tensors results;
  for (int call = 0; call < kFirstCalls; ++call) results = step(inputs);
  save(results.empty() ? inputs : results, file);
  std::cout << "ready" << std::endl;
  for (double turn = 0; std::cin >> turn;) {
    std::vector<double> times;
    for (double spent = 0; times.empty() || spent < turn; spent += times.back())
      times.push_back(bench::seconds([&] { step(inputs); }));
    std::cout << bench::median(times) << std::endl;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const limpid::NoGradGuard no_grad;
  if (args.size() == 2) {
    save(inputs_of(workload_named(args[0])), args[1]);
  } else if (args.size() == 4 || args.size() == 5) {
    limpid::set_num_threads(std::stoi(args[2]));
    take_turns(args.size() == 5 ? pt2_workload(args[0], args[4]) : workload_named(args[0]), args[1],
               args[3]);
  } else {
    throw std::invalid_argument("usage: peers MODEL (FILE | MODE THREADS RESULTS [DATA])");
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
