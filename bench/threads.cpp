// How long an operator waits while another thread's matrix product has the thread pool.
#include <fmt/core.h>
#include <limpid/limpid.h>

#include <future>

#include "stopwatch.h"

int main() {
  using namespace limpid;
  const Tensor large = ones({4096, 4096}), small = ones({512, 512});  // Both use the pool.
  const auto add = [&] { small + small; };
  const double alone = bench::best_seconds(add);
  auto product =
      std::async(std::launch::async, [&] { return bench::seconds([&] { matmul(large, large); }); });
  double longest = 0;
  while (product.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
    longest = std::max(longest, bench::seconds(add));
  }
  const double whole = product.get();
  fmt::print(
      "An addition that takes {:.2f} ms alone takes at most {:.1f} ms beside another thread's "
      "product of {:.0f} ms: {:.1f}% of it.\n",
      1e3 * alone, 1e3 * longest, 1e3 * whole, 100 * longest / whole);
}
