#include "checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace limpid::fuzz {

void Tally::note_agreement(std::string_view way, std::string_view remark) {
  Counts& counts = ways_[std::string(way)];
  ++counts.agreements;
  if (!remark.empty()) ++counts.details[fmt::format("agree, {}", remark)];
}

void Tally::note_early_end(std::string_view way, std::string_view reason) {
  Counts& counts = ways_[std::string(way)];
  ++counts.early_ends;
  ++counts.details[fmt::format("ended early: {}", reason)];
}

void Tally::note_mismatch(std::string_view way, std::string_view report) {
  ++ways_[std::string(way)].mismatches;
  fmt::print("// {}: {}\n", way, report);
  std::fflush(stdout);
}

std::uint64_t Tally::mismatches() const {
  std::uint64_t count = 0;
  for (const auto& [way, counts] : ways_) count += counts.mismatches;
  return count;
}

bool Tally::is_idle() const {
  return std::ranges::any_of(ways_, [](const auto& way) {
    return way.second.early_ends > std::max<std::uint64_t>(way.second.agreements, 20);
  });
}

void Tally::print() const {
  for (const auto& [way, counts] : ways_) {
    fmt::print("{}: {} agree, {} ended early, {} differ\n", way, counts.agreements,
               counts.early_ends, counts.mismatches);
    for (const auto& [detail, count] : counts.details) fmt::print("{:>9} {}\n", count, detail);
  }
}

std::string gist(std::string_view refusal) {
  constexpr std::size_t kLongest = 60;
  if (const std::size_t colon = refusal.rfind(": "); colon != refusal.npos)
    refusal.remove_prefix(colon + 2);
  return std::string(refusal.substr(0, std::min(refusal.find_first_of(";[0123456789"), kLongest)));
}

}  // namespace limpid::fuzz
