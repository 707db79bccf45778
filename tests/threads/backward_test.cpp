// Backward passes of two threads into one leaf, under guards.
#include <support/matchers.h>

#include <future>

namespace limpid::test {
namespace {

TEST(Backward, IntoAGradThatAnotherThreadsGuardHoldsIsRefusedAndLosesNothing) {
  for (const bool has_grad : {false, true}) {
    const Tensor w = ones(2).requires_grad_();
    if (has_grad) w.mutable_grad() = zeros(2);
    const auto pass = [&] { (w * 2).sum().backward(); };
    const auto elsewhere = [](const std::function<void()>& work) {
      return std::async(std::launch::async, refusal, work).get();
    };
    {
      const FunctionalizeGuard guard;
      pass();
      EXPECT_THAT(elsewhere(pass), HasSubstr("FunctionalizeGuard"));
      EXPECT_THAT(elsewhere(functionalize(pass)), HasSubstr("FunctionalizeGuard"));
    }
    EXPECT_EQ(elsewhere(functionalize(pass)), "no refusal");
    EXPECT_THAT(w.grad(), HasValues({4, 4}));
  }
}

}  // namespace
}  // namespace limpid::test
