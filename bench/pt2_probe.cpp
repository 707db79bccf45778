// What pt2.py cannot learn from the `limpid` command.
//
//   pt2_probe MODEL       the bytes that are resident before the model is loaded, and at the peak
//   pt2_probe MODEL DATA  the losses of 20 steps that tune a text encoder towards DATA's `target`
#include <limpid/interop/pt2.h>
#include <limpid/interop/safetensors.h>
#include <limpid/limpid.h>
#include <limpid/optim/optim.h>

#include <cstdio>
#include <fstream>

namespace {

using namespace limpid;

// From the lines of /proc/self/status, such as "VmRSS:  9260 kB".
double status_bytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != field) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return 1024 * kilobytes;
}

void print_memory(const char* model) {
  all_operators();  // Every program pays for registering these, on its first use of one.
  const double before = status_bytes("VmRSS:");
  load_pt2(model);
  std::printf("%.0f %.0f\n", before, status_bytes("VmHWM:"));
}

void print_losses(const Pt2Program& model, const Safetensors& data) {
  optim::AdamW optimizer(model.parameters(), {.lr = 1e-5, .weight_decay = 1e-2});
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    const Tensor loss = mse_loss(model(data.at("0"), data.at("1"))[0].mean(1), data.at("target"));
    loss.backward();
    optimizer.step();
    std::printf("%.9g\n", loss.item<double>());
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2) print_memory(argv[1]);
  if (argc == 3) print_losses(load_pt2(argv[1]), load_safetensors(argv[2]));
  return argc == 2 || argc == 3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
