// Seeds the generator before each test, so that a test draws the same numbers on every run.
#include <gtest/gtest.h>
#include <limpid/ops/functions.h>

namespace {

class Seeding : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { limpid::manual_seed(0); }
};

const bool kListens = (testing::UnitTest::GetInstance()->listeners().Append(new Seeding), true);

}  // namespace
