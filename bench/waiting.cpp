// How long a small operator waits while another thread computes a large product.
#include <fmt/core.h>
#include <limpid/limpid.h>

#include <atomic>
#include <thread>

#include "stopwatch.h"

namespace {

using namespace limpid;

struct Times {
  double product, longest_wait;
};

// Calls `small` every millisecond for as long as the product takes.
Times beside_a_product(const Tensor& matrix, const std::function<void()>& small) {
  std::atomic<bool> done = false;
  Times times{};
  std::thread other([&] {
    times.product = bench::seconds([&] { matrix.mm(matrix); });
    done = true;
  });
  while (!done) {
    times.longest_wait = std::max(times.longest_wait, bench::seconds(small));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  other.join();
  return times;
}

}  // namespace

int main() {
  // The small operators are large enough to ask for workers.
  const Tensor large = rand({4096, 4096}), x = rand({512, 512}), y = rand({192, 192});
  const std::pair<const char*, std::function<void()>> rows[]{{"add, 512 x 512", [&] { x + x; }},
                                                             {"sum, 512 x 512", [&] { x.sum(1); }},
                                                             {"mm, 192 x 192", [&] { y.mm(y); }}};
  fmt::print(
      "| on {} threads | alone | longest, beside a product | the product | ratio |\n"
      "| --- | --- | --- | --- | --- |\n",
      get_num_threads());
  for (const auto& [name, small] : rows) {
    const double alone = bench::best_seconds(small);
    const auto [product, longest] = beside_a_product(large, small);
    fmt::print("| {} | {:.3f} ms | {:.2f} ms | {:.0f} ms | {:.3f} |\n", name, 1e3 * alone,
               1e3 * longest, 1e3 * product, longest / product);
  }
}
