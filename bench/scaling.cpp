// How a guard's time and memory grow with the work. Each run has a process of its own.
#include <fmt/core.h>
#include <limpid/limpid.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stopwatch.h"

namespace {

using namespace limpid;
using Work = void (*)(int64_t n);

void writes_through_views(int64_t n) {
  const Tensor base = zeros({256, 256});
  const FunctionalizeGuard guard(Remove::Mutations);
  for (int64_t i = 0; i < n; ++i) base[i % 256].slice(0, i % 200, i % 200 + 16).add_(1);
}

void long_chain(int64_t n) {
  Tensor view = zeros({16, 16});
  const FunctionalizeGuard guard(Remove::Mutations);
  for (int64_t i = 0; i < n; ++i) view = view.t().add_(1);
}

void live_views(int64_t n) {
  const Tensor base = zeros({n, 4});
  const FunctionalizeGuard guard(Remove::Mutations);
  for (const Tensor& row : base.unbind(0)) row.add_(1);
}

void inputs_on_one_storage(int64_t n) {
  const std::vector<Tensor> rows = zeros({n, 4}).unbind(0);
  const FunctionalizeGuard guard(Remove::Mutations);
  for (const Tensor& row : rows) row.add_(1);
}

double peak_megabytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void measure(Work work, int64_t n) {
  std::fflush(stdout);
  if (fork() != 0) {
    wait(nullptr);
    return;
  }
  work(100);
  const double before = peak_megabytes(), time = bench::seconds([&] { work(n); });
  fmt::print(" {:.0f} ns | {:.1f} MB |", 1e9 * time / n, peak_megabytes() - before);
  std::exit(0);
}

}  // namespace

int main() {
  const std::pair<const char*, Work> rows[]{{"n writes through views", writes_through_views},
                                            {"a chain of n views, each written", long_chain},
                                            {"n live views of one base", live_views},
                                            {"n inputs on one storage", inputs_on_one_storage}};
  fmt::print(
      "| in one guard | each, n = 10^5 | peak memory | each, n = 10^6 | peak memory |\n| --- | --- "
      "| --- | --- | --- |\n");
  for (const auto& [name, work] : rows) {
    fmt::print("| {} |", name);
    for (const int64_t n : {100'000, 1'000'000}) measure(work, n);
    fmt::print("\n");
  }
}
