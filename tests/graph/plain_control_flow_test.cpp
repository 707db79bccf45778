// Outside an export, branches and loops are the C++ that they stand for.
#include <limpid/graph/control_flow.h>
#include <support/matchers.h>

namespace limpid::test {
namespace {

using Tensors = std::vector<Tensor>;

class PlainControlFlow : public ::testing::TestWithParam<bool> {
 protected:
  PlainControlFlow() {
    if (GetParam()) guard_ = std::make_unique<FunctionalizeGuard>();
  }

 private:
  std::unique_ptr<FunctionalizeGuard> guard_;
};

TEST_P(PlainControlFlow, BodyRunsOnceForEachRowAndMayReadElements) {
  const Tensors weights{tensor(2.0), tensor(3.0), tensor(5.0)};
  std::size_t layer = 0;
  std::vector<int> seen;
  const auto [last, all] = scan(
      [&](const Tensor& h, const Tensor& x) {
        seen.push_back(x.item<int>());
        return std::pair(h * weights[layer++], h);
      },
      ones({}), arange(3));
  EXPECT_THAT(last, HasValues({30}));
  EXPECT_THAT(all, HasValues({1, 2, 6}));
  EXPECT_THAT(seen, ElementsAre(0, 1, 2));
}

TEST_P(PlainControlFlow, UntakenBranchDoesNothing) {
  const Tensor used = ones(1, requires_grad()), idle = ones(1, requires_grad()), log = zeros(1);
  bool ran = false;
  const auto other = [&] { return ran = true, log.add_(1) * idle; };
  cond(
      tensor(true), [&] { return used * 2; }, other)
      .backward();
  EXPECT_FALSE(ran);
  EXPECT_EQ(log._version(), 0);
  EXPECT_THAT(used.grad(), HasValues({2}));
  EXPECT_FALSE(idle.grad().defined());
}

TEST_P(PlainControlFlow, CarriedValuesMayGrowAndHoldNumbers) {
  const auto [steps, tokens] =
      while_loop([](int, const Tensor& so_far) { return so_far.sum() < 6; },
                 [](int n, const Tensor& so_far) {
                   return std::pair(n + 1, cat({so_far, so_far[-1].view(1) + 1}));
                 },
                 0, ones(1));
  EXPECT_EQ(steps, 2);
  EXPECT_THAT(tokens, HasValues({1, 2, 3}));
}

TEST_P(PlainControlFlow, RefusedRowLeavesTheWritesOfEarlierOnes) {
  const Tensor table = arange(4), total = zeros(1, kInt64);
  const auto add = [&](const Tensor& i) { total.add_(table.index_select(0, i)); };
  EXPECT_THAT(refusal([&] { map(add, tensor({{1}, {3}, {7}})); }), HasSubstr("out of range"));
  EXPECT_THAT(total, HasValues({4}));
}

TEST_P(PlainControlFlow, LoopHasASecondDerivative) {
  const Tensor x = tensor({2.0, 3.0}, requires_grad());
  const Tensor cubes = map([](const Tensor& each) { return each.pow(3); }, x);
  autograd::grad({cubes.sum()}, {x}, {}, true, true)[0].sum().backward();
  EXPECT_THAT(x.grad(), HasValues({12, 18}));
}

TEST_P(PlainControlFlow, NoRowsChangeNothingAndGiveNoGradient) {
  const Tensor w = ones(2, requires_grad()), calls = zeros({});
  const auto [carry, ys] = scan(
      [&](const std::pair<int, Tensor>& state, const Tensor& x) {
        calls.add_(1);
        return std::pair(std::pair(state.first + 1, state.second + 1), x.sum() * w);
      },
      std::pair(0, ones(1)), zeros({0, 3}));
  EXPECT_EQ(carry.first, 0);
  EXPECT_THAT(carry.second, HasValues({1}));
  EXPECT_EQ(ys.sizes(), Dims({0, 2}));
  EXPECT_EQ(calls._version(), 0);
  ys.sum().backward();
  EXPECT_FALSE(w.grad().defined());
  map([](const Tensor&) { FAIL() << "a body with no result need not run"; }, zeros(0));
}

TEST_P(PlainControlFlow, BadPredicatesAndRowsAreRefusedByName) {
  const auto same = [](const Tensor& x) { return x; };
  EXPECT_EQ(refusal([&] { cond(ones(2), same, same, ones(1)); }),
            "cond: expected a predicate with one element, got (float32[2])");
  EXPECT_EQ(refusal([&] { map(same, ones({})); }),
            "map: expected a tensor with rows, got a 0-dim one");
  EXPECT_THAT(
      refusal([] { map([](const Tensor& n) { return ones(n.item<int>()); }, arange(1, 3)); }),
      HasSubstr("map: "));
}

INSTANTIATE_TEST_SUITE_P(WithAndWithoutAGuard, PlainControlFlow, ::testing::Bool());

}  // namespace
}  // namespace limpid::test
