// Stands for a backend that rounds otherwise. How far a program's results move under it says how
// far two correct runs of that program may be apart.
#pragma once

#include <limpid/dispatch/mode.h>

#include <random>

namespace limpid::fuzz {

/// So many nudged runs nearly always include one that tips a given tie either way.
inline constexpr unsigned kNudgedRuns = 16;

/// Moves each float that an operator computes, at random, by at most the rounding that the table
/// of operators allows it. Copies and views stay exact.
class Nudging : public Mode {
 public:
  Nudging(unsigned seed, bool moves_pointwise) : bits_(seed), moves_pointwise_(moves_pointwise) {}

  Results intercept(const Call& call) override;

 private:
  void nudge(const Tensor& result, double largest_operand);

  std::mt19937 bits_;
  bool moves_pointwise_;
};

}  // namespace limpid::fuzz
