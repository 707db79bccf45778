// Runs a random program in each way, and prints one that can tell the ways apart as a test.
#include "checks.h"
#include "program.h"

namespace limpid::fuzz {
namespace {

/// A program is run under one of the guards, compiled, perhaps on a device, and if it can be as one
/// kind of graph, with options that its seed picks. Half of the compiled and frozen ones have the
/// default options.
std::vector<Way> ways_for(std::uint64_t seed, const Program& program, const Record& eager) {
  const auto bits = static_cast<unsigned>(seed * 0x9E3779B97F4A7C15 >> 48);
  const unsigned options = bits >> 4 & 31, compile_options = (bits & 8) != 0 ? options : 0;
  std::vector<Way> ways{{Way::Functionalized, bits & 3}, {Way::Compiled, compile_options}};
  if (eager.has_control_flow && !eager.has_loop_without_rows) ways.push_back({Way::Eager});
  // The reference device is slow.
  if (!program.is_large && (bits >> 9 & 3) == 0)
    ways.push_back({Way::OnDevice, options & Way::kIsLazy});
  if (program.has_state) return ways;
  const Way::Kind exported = (bits >> 11 & 1) != 0 ? Way::Saved : Way::Exported;
  ways.push_back((bits & 4) != 0 ? Way{exported, options & 15} : Way{Way::Frozen, compile_options});
  return ways;
}

const char* name_of(Way way) {
  switch (way.kind) {
    case Way::Functionalized:
      return way.has(Way::kRemovesViews) ? "guard without views" : "guard with views";
    case Way::Compiled: return "compiled";
    case Way::OnDevice: return way.has(Way::kIsLazy) ? "lazy device" : "eager device";
    case Way::Exported: return "exported";
    case Way::Saved: return "saved";
    case Way::Frozen: return "frozen";
    default: return "control flow";
  }
}

Verdict verdict_on(const Program& program, Way way, const Record* eager = nullptr) try {
  if (eager != nullptr && way.model().kind == Way::Eager)
    return judge(program.script(), way, *eager);
  return judge(program.script(), way, run(program.script(), way.model()));
} catch (const std::exception& fault) {
  return {std::string("fault: ") + fault.what()};
}

/// What shrinking must preserve: the opening words, which of a refusal include some of its own.
std::string kind_of(const std::string& difference) {
  std::string opening = difference.substr(0, difference.find(':'));
  if (!opening.ends_with("refusal") && opening != "fault") return opening;
  return difference.substr(0, std::min<std::size_t>(difference.find_first_of("`[0123456789"), 56));
}

std::string report(const Program& program, std::uint64_t seed, Way way, std::string_view kind) {
  const Program least = shrink(program, [&](const Program& each) {
    return verdict_on(each, way).difference.starts_with(kind);
  });
  return verdict_on(least, way).difference + '\n' +
         least.as_test("Seed" + std::to_string(seed), way);
}

}  // namespace

void check_ways(std::uint64_t seed, Tally& tally) {
  const Program program = generate(seed);
  const Record eager = run(program.script(), {});
  for (const Way way : ways_for(seed, program, eager)) {
    const Verdict verdict = verdict_on(program, way, &eager);
    if (!verdict.difference.empty())
      return tally.note_mismatch(name_of(way),
                                 report(program, seed, way, kind_of(verdict.difference)));
    if (!verdict.early_end.empty()) {
      tally.note_early_end(name_of(way), verdict.early_end);
    } else if (verdict.has_eager_call) {
      tally.note_agreement(name_of(way),
                           "with an eager call for a capture that is rightly refused");
    } else {
      tally.note_agreement(name_of(way),
                           verdict.is_sensitive ? "as closely as nudged runs do" : "");
    }
  }
}

}  // namespace limpid::fuzz
