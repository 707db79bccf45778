// A fixture that runs its tests at each instruction-set level that this processor has:
//
//   using Sums = EveryLevel;
//   INSTANTIATE_TEST_SUITE_P(, Sums, available_levels(), level_name);
#pragma once

#include "kernels/runtime/level.h"

#include <gtest/gtest.h>

#include <string>

namespace limpid::kernels {

class EveryLevel : public testing::TestWithParam<int> {
 protected:
  EveryLevel() { set_level(static_cast<Level>(GetParam())); }
  ~EveryLevel() override { set_level(before_); }

 private:
  Level before_ = level();
};

inline auto available_levels() { return testing::Range(0, static_cast<int>(best_level()) + 1); }

inline std::string level_name(const testing::TestParamInfo<int>& info) {
  return std::string(name(static_cast<Level>(info.param)));
}

}  // namespace limpid::kernels
