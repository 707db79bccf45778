// Programs that once told a branch or a loop from the plain C++ one.
#include <fuzz/programs/ingredients.h>
#include <fuzz/programs/trial.h>
#include <gtest/gtest.h>
#include <limpid/graph/control_flow.h>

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

TEST(Found, AWrittenCarriedValueThatIsReturnedDetached) {
  const Script script = [](Trial& trial) {
    const Tensor w = ones(2, requires_grad()), x = w.clone();
    const auto test = [](const Tensors&) { return Tensors(); };
    const auto body = [](const Tensors& in) { return Tensors{in[0].mul_(3).detach()}; };
    trial.while_loop(2, test, body, {x});
    loss_of({x}).backward();
    trial.observe({w});
  };
  EXPECT_EQ(difference(script, {Way::Eager}), "");
}

TEST(Found, ABodyThatWritesPartOfAnExpansion) {
  const Script script = [](Trial& trial) {
    const Tensor x = zeros(1).expand(3);
    trial.observe(
        trial.map([](const Tensors& in) { return Tensors{in[1][0].add_(1)}; }, ones(2), x));
  };
  EXPECT_EQ(difference(script, {Way::Eager}), "");
}

TEST(Found, AnInnerLoopGivesACounterNoHistory) {
  const Tensor counter = zeros({}), xs = ones({2, 2}, requires_grad());
  const auto inner = [&](const Tensor& x) { return counter.add_(1), x * 2; };
  const Tensor doubled = map([&](const Tensor& row) { return map(inner, row); }, xs);
  EXPECT_TRUE(doubled.requires_grad());
  EXPECT_FALSE(counter.requires_grad());
  EXPECT_EQ(counter.item<float>(), 4);
}

}  // namespace
}  // namespace limpid::fuzz
