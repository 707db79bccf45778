// Programs that once told a branch or a loop from the plain C++ one.
#include <fuzz/programs/ingredients.h>
#include <fuzz/programs/trial.h>
#include <gtest/gtest.h>

namespace limpid::fuzz {
namespace {

TEST(Found, ABodyThatWritesNoElements) {
  const Script script = [](Trial& trial) {
    const Tensor none = zeros({0, 2}), xs = ones({2, 2});
    const auto body = [](const Tensors& in) { return Tensors{in[1].mul_(2)}; };
    trial.observe(trial.map(body, xs, none));
  };
  EXPECT_EQ(difference(script, {Way::Eager}), "");
}

}  // namespace
}  // namespace limpid::fuzz
