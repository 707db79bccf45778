// The three checks that the fuzzer makes of a seed, and the count of how they went.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace limpid::fuzz {

class Tally {
 public:
  /// `remark` qualifies the agreement.
  void note_agreement(std::string_view way, std::string_view remark = "");
  /// For a comparison that stopped before the program's end, or could not begin.
  void note_early_end(std::string_view way, std::string_view reason);
  /// Prints the report.
  void note_mismatch(std::string_view way, std::string_view report);

  std::uint64_t mismatches() const;
  /// Whether under half of some way's many comparisons were finished. Refusing everything would
  /// give no mismatch either.
  bool is_idle() const;
  /// For each way, a line of totals and one for each remark and reason.
  void print() const;

 private:
  struct Counts {
    std::uint64_t agreements = 0, early_ends = 0, mismatches = 0;
    std::map<std::string, std::uint64_t> details;
  };
  std::map<std::string, Counts> ways_;
};

/// Under a guard, compiled, on a device, and exported, saved or frozen (ways.cpp).
void check_ways(std::uint64_t seed, Tally& tally);
/// The same program under `vmap` and `jvp` (transforms.cpp).
void check_transforms(std::uint64_t seed, Tally& tally);
/// Another program, whose numbers come from its tensors' sizes (sizes.cpp).
void check_sizes(std::uint64_t seed, Tally& tally);

/// A refusal's last clause up to its first number, which many refusals share.
std::string gist(std::string_view refusal);

}  // namespace limpid::fuzz
