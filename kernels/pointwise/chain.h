// Several cheap pointwise formulas on float32, run over a few vectors at a time so that each hands
// its result to the next in registers. The bits are those that their inner loops would give,
// but for a NaN's sign and payload.
#pragma once

#include "kernels/pointwise/loops.h"

namespace limpid::kernels {

/// One formula. Its operands are positions in a table of tiles.
struct Link {
  static constexpr std::uint32_t kNoTile = UINT32_MAX;

  FormulaId function;
  /// If not, input 0 is the result of the link before.
  bool loads = true;
  /// If not, only the next link sees the result.
  bool stores = true;
  std::uint32_t result;
  std::array<std::uint32_t, InnerLoop::kMaxInputs> inputs;
  std::array<float, InnerLoop::kMaxParameters> parameters;
  /// A tile whose later elements it asks the memory for, so that no link waits for them.
  std::uint32_t fetched = kNoTile;
};

struct Chains {
  bool (*can_link)(FormulaId function);
  /// Two tiles are either the same or apart.
  void (*run)(const Link* first, const Link* end, void* const* tiles, int64_t count);

  template <Level>
  static const Chains& at();
};

}  // namespace limpid::kernels
