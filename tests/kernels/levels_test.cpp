// Each level is built on the instructions that it is meant to have.
#include "kernels/every_level.h"
#include "kernels/matmul/gemm_blocks.h"

#include <support/matchers.h>

namespace limpid::kernels {
namespace {

using Levels = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Levels, available_levels(), level_name);

// What Highway falls back on has at most four lanes, and never fuses a product with a sum. So on
// aarch64 only NEON passes.
TEST_P(Levels, RunOnNeonAvx2OrAvx512) {
#ifndef __aarch64__
  if (level() == Level::Baseline) return;
#endif
  EXPECT_EQ(table<FloatBlocks>().lanes, 4 << GetParam());
  // (1 + e) (1 - e) - 1 is 0 if the product is rounded first.
  constexpr double kE = 0x1p-13;
  const Tensor left = tensor({-1.0, 1 + kE}, kFloat32).repeat({8, 1});
  const Tensor right = tensor({1.0, 1 - kE}, kFloat32).repeat({8, 1}).t();
  EXPECT_TRUE(left.mm(right).equal(full({8, 8}, -kE * kE)));
}

}  // namespace
}  // namespace limpid::kernels
