// Trains the example's convnet with one thread in each rank, and compares the job with one process
// on the same batches. The two take turns, so that a change in the machine's speed reaches both.
#include <convnet/ranks.h>
#include <convnet/trainer.h>
#include "stopwatch.h"

#include <fmt/core.h>

#include <thread>

int main() {
  using namespace limpid;
  constexpr int kRounds = 15, kSteps = 10;
  const int ranks = distributed::world_size();
  const bool leads = distributed::rank() == 0;
  set_num_threads(1);
  convnet::Trainer alone, together;
  const convnet::Replica replica(together.network);

  int64_t bytes = 0;
  for (const Tensor& each : together.network->parameters()) bytes += each.nbytes();
  if (leads) {
    fmt::print("{} bytes of gradients, of which a rank sends {} in a step\n\n", bytes,
               2 * bytes * (ranks - 1) / ranks);
    fmt::print("| images in a step | 1 rank, ms | {} ranks, ms | speed-up |\n", ranks);
    fmt::print("| --- | --- | --- | --- |\n");
  }
  for (const int64_t share : {25, 100}) {
    const Tensor images = randint(0, 256, {share * ranks, convnet::kSide, convnet::kSide}, kUInt8);
    const Tensor labels = randint(0, convnet::kClasses, {share * ranks}, kInt64);
    const auto step_seconds = [&](convnet::Trainer& trainer, int64_t count) {
      const auto step = [&] {
        trainer.step(images.narrow(0, 0, count), labels.narrow(0, 0, count));
      };
      step();
      return bench::seconds([&] {
               for (int i = 0; i < kSteps; ++i) step();
             }) /
             kSteps;
    };
    std::vector<double> one, all;
    for (int round = 0; round < kRounds; ++round) {
      all.push_back(step_seconds(together, share));
      // The others sleep through most of this, as a rank that polls could slow the one at work.
      if (leads) {
        one.push_back(step_seconds(alone, share * ranks));
      } else {
        std::this_thread::sleep_for(std::chrono::duration<double>(all.back() * kSteps * ranks));
      }
      distributed::barrier();
    }
    if (!leads) continue;
    const double slow = bench::median(one), fast = bench::median(all);
    fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} |\n", share * ranks, 1e3 * slow, 1e3 * fast,
               slow / fast);
  }
}
