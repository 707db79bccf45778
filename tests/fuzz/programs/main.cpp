// Runs random programs in every way, and prints each one that can tell the ways apart as a test.
#include <CLI/CLI.hpp>
#include <iostream>

#include "program.h"

namespace limpid::fuzz {
namespace {

/// A program is run under one of the guards, compiled, and if it can be as one kind of graph, with
/// options that its seed picks. Half of the compiled and frozen ones have the default options.
std::vector<Way> ways_for(std::uint64_t seed, const Program& program, const Record& eager) {
  const auto bits = static_cast<unsigned>(seed * 0x9E3779B97F4A7C15 >> 48);
  const unsigned options = bits >> 4 & 31, compile_options = (bits & 8) != 0 ? options : 0;
  std::vector<Way> ways{{Way::Functionalized, bits & 3}, {Way::Compiled, compile_options}};
  if (eager.has_control_flow && !eager.has_loop_without_rows) ways.push_back({Way::Eager});
  if (program.has_state) return ways;
  ways.push_back((bits & 4) != 0 ? Way{Way::Exported, options & 7}
                                 : Way{Way::Frozen, compile_options});
  return ways;
}

std::string difference_or_fault(const Program& program, const Record& eager, Way way) {
  try {
    return run(program.script(), way).difference_from(eager, way.likeness());
  } catch (const std::exception& fault) {
    return std::string("fault: ") + fault.what();
  }
}

/// What shrinking must preserve: the opening words, which of a refusal include some of its own.
std::string kind_of(const std::string& difference) {
  const std::string opening = difference.substr(0, difference.find(':'));
  if (!opening.ends_with("refusal")) return opening;
  return difference.substr(0, std::min<std::size_t>(difference.find_first_of("`[0123456789"), 56));
}

void report(const Program& program, std::uint64_t seed, Way way, std::string_view kind) {
  const auto difference_in = [&](const Program& each) {
    return difference_or_fault(each, run(each.script(), way.model()), way);
  };
  const Program least =
      shrink(program, [&](const Program& each) { return difference_in(each).starts_with(kind); });
  std::cout << "// " << difference_in(least) << '\n'
            << least.as_test("Seed" + std::to_string(seed), way) << std::endl;
}

/// Whether every way agrees with eager mode.
bool check(std::uint64_t seed) {
  const Program program = generate(seed);
  const Record eager = run(program.script(), {});
  for (const Way way : ways_for(seed, program, eager)) {
    const std::string difference =
        way.kind == Way::Eager
            ? eager.difference_from(run(program.script(), way.model()), way.likeness())
            : difference_or_fault(program, eager, way);
    if (difference.empty()) continue;
    report(program, seed, way, kind_of(difference));
    return false;
  }
  return true;
}

}  // namespace
}  // namespace limpid::fuzz

int main(int argc, char** argv) try {
  std::uint64_t first = 0, count = 100000, most_failures = 3;
  bool prints = false;
  CLI::App app("Checks that random programs cannot tell which way they are run.");
  app.option_defaults()->always_capture_default();
  app.add_option("--seed", first, "The first program's seed; the others follow it");
  app.add_option("--programs", count, "How many programs to run");
  app.add_option("--failures", most_failures, "Stop after this many mismatches");
  app.add_flag("--print", prints, "Print each program before it runs, to find one that crashes");
  CLI11_PARSE(app, argc, argv);

  using namespace limpid::fuzz;
  std::uint64_t done = 0, failures = 0;
  for (; done < count && failures < most_failures; ++done) {
    const std::uint64_t seed = first + done;
    if (prints) std::cout << generate(seed).as_test("Seed" + std::to_string(seed), {}) << std::endl;
    failures += check(seed) ? 0 : 1;
  }
  std::cout << done << " programs from seed " << first << ", " << failures << " with a mismatch\n";
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return EXIT_FAILURE;
}
