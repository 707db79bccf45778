// Checks random programs, and says how far each way of running them was compared.
#include <CLI/CLI.hpp>
#include <iostream>

#include "checks.h"
#include "program.h"

namespace {

using namespace limpid::fuzz;

struct Part {
  const char* name;
  void (*check)(std::uint64_t seed, Tally& tally);
  /// Unless it is the only part, it takes one seed in so many.
  std::uint64_t rarity;
};

constexpr Part kParts[]{
    {"ways", check_ways, 1}, {"transforms", check_transforms, 3}, {"sizes", check_sizes, 25}};

}  // namespace

int main(int argc, char** argv) try {
  std::uint64_t first = 0, count = 100000, most_failures = 3;
  std::string only;
  bool prints = false;
  CLI::App app("Checks that random programs cannot tell which way they are run.");
  app.option_defaults()->always_capture_default();
  app.add_option("part", only, "Check only this: ways, transforms or sizes");
  app.add_option("--seed", first, "The first program's seed; the others follow it");
  app.add_option("--programs", count, "How many programs to run");
  app.add_option("--failures", most_failures, "Stop after this many mismatches");
  app.add_flag("--print", prints, "Print each program before it runs, to find one that crashes");
  CLI11_PARSE(app, argc, argv);
  if (!only.empty() && std::ranges::count(kParts, only, &Part::name) == 0)
    throw std::invalid_argument("expected ways, transforms or sizes, got " + only);

  Tally tally;
  std::uint64_t seed = first;
  for (; seed - first < count && tally.mismatches() < most_failures; ++seed) {
    if (prints) std::cout << generate(seed).as_test("Seed" + std::to_string(seed), {}) << std::endl;
    for (const Part& part : kParts) {
      if (only.empty() ? seed % part.rarity == 0 : only == part.name) part.check(seed, tally);
    }
  }
  tally.print();
  std::cout << seed - first << " programs from seed " << first << ", " << tally.mismatches()
            << " mismatches" << (tally.is_idle() ? "; too many ended early\n" : "\n");
  return tally.mismatches() == 0 && !tally.is_idle() ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
