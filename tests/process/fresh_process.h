// For tests that change or end the process they run in.
#pragma once

#include <support/matchers.h>

#include <unistd.h>

#include <cstdlib>

namespace limpid::test {

/// Runs `body` in a new run of this program, which then exits as `main` would. Expects it to return
/// true, and the process neither to crash nor to hang.
inline void expect_in_fresh_process(const std::function<bool()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((alarm(120), std::exit(body() ? 0 : 1)), ::testing::ExitedWithCode(0), "");
}

}  // namespace limpid::test
