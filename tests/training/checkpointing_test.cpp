#include <autograd/every_mode.h>

#include <limpid/autograd/checkpoint.h>
#include <limpid/graph/compile.h>

namespace limpid::test {
namespace {

using autograd::checkpoint;

using Checkpointing = EveryMode;
INSTANTIATE_TEST_SUITE_P(, Checkpointing, every_mode(), mode_name);

// The gradients of two blocks with dropout and batch normalisation, and all that they change.
Tensor outcome(bool checkpointed) {
  manual_seed(1);
  const Tensor w = sample({3, 3}), mean = zeros(3, kFloat64), variance = ones(3, kFloat64);
  const auto block = [&](const Tensor& x, double p) {
    return dropout(batch_norm(x.mm(w), {}, {}, mean, variance, true, 0.1, 1e-5).sin(), p, true)
        .tanh_();
  };
  const auto both = [&](const Tensor& x) { return block(checkpoint(block, x, 0.2), 0.3); };
  const Tensor x = sample({4, 3}, 1).detach();
  const Tensor y = checkpointed ? checkpoint(both, x) : block(block(x, 0.2), 0.3);
  const Tensor slope = autograd::grad({y.square().sum()}, {w}, {}, true, true)[0];
  slope.square().sum().backward();
  return cat({slope.detach().view(-1), w.grad().view(-1), mean, variance, rand(1, kFloat64)});
}

TEST_P(Checkpointing, ChangesNoGradientStatisticOrRandomNumber) {
  const Tensor expected = outcome(false);
  EXPECT_TRUE(outcome(true).equal(expected));
  EXPECT_TRUE(compile(outcome)(true).allclose(expected));
}

TEST_P(Checkpointing, RefusesWhatChangedBeforeTheBackwardPass) {
  const Tensor x = sample({2}), shift = ones(2, kFloat64);
  bool is_longer = false;
  const auto f = [&](const Tensor& in) {
    return ((is_longer ? in.exp() : in) + shift).sin().sum();
  };
  const auto after = [&](const std::function<void(const Tensor&)>& change) {
    const Tensor input = x * 2, loss = checkpoint(f, input);
    change(input);
    return refusal([&] { loss.backward(); });
  };
  EXPECT_THAT(after([](const Tensor& input) { input.add_(1); }), HasSubstr("passed to checkpoint"));
  EXPECT_THAT(after([&](const Tensor&) { shift.add_(1); }),
              HasSubstr("has since been overwritten"));
  EXPECT_THAT(after([&](const Tensor&) { is_longer = true; }), HasSubstr("ran other operators"));
}

TEST_P(Checkpointing, RefusesOtherValuesInWhatItClosesOver) {
  const Tensor x = sample({4, 6});
  Tensor weight = sample({6, 6}, 1), mask = arange(6) < 3;
  double scale = 2;
  const auto f = [&](const Tensor& in) {
    return ((in * scale).mm(weight) + zeros(6).masked_fill(~mask, -HUGE_VAL)).softmax(1);
  };
  const auto after = [&](const std::function<void()>& change) {
    const Tensor loss = checkpoint(f, x).square().sum();
    change();
    return refusal([&] { loss.backward(); });
  };
  const auto is_refused = HasSubstr("computed other values the second time");
  EXPECT_THAT(after([&] { weight = sample({6, 6}, 2); }), is_refused);
  EXPECT_THAT(after([&] { scale = 2.1; }), is_refused);
  EXPECT_THAT(after([&] { mask.copy_(mask.flip(0)); }), is_refused);
  EXPECT_EQ(after([&] { mask = mask.clone(); }), "no refusal");
}

TEST(Checkpoints, TakeACompiledFirstRunInAnyDtype) {
  for (const DType dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
    const Tensor weight = (randn({8, 8, 3, 3}) / 8).to(dtype).requires_grad_();
    const auto block = [&](const Tensor& in) {
      return conv2d(conv2d(in, weight).tanh(), weight).to(kFloat32).softmax(1);
    };
    const auto forward = compile([&](const Tensor& in) { return checkpoint(block, in); });
    const Tensor x = randn({2, 8, 12, 12}).to(dtype);
    const auto slope = [&](const Tensor& y) {
      return autograd::grad({y.square().sum()}, {weight})[0].to(kFloat32);
    };
    const Tensor expected = slope(block(x));
    const double rounding = dtype == kFloat16 || dtype == kBFloat16 ? 2e-2 : 1e-5;
    for (int call = 0; call < 3; ++call)
      EXPECT_LT(((slope(forward(x)) - expected).norm() / expected.norm()).item<double>(), rounding);
  }
}

TEST(Checkpoints, KeepNoIntermediateAndRunOnceMore) {
  const Tensor x = sample({2});
  Tensor intermediate;
  std::vector<bool> runs;
  const auto f = [&](const Tensor& in) {
    runs.push_back(autograd::is_recomputing());
    intermediate = in * 2;
    return std::pair(intermediate.sin(), intermediate.cos());
  };
  const auto [sine, cosine] = checkpoint(f, x);
  EXPECT_EQ(intermediate.impl()->storage().handles(), 1);
  (sine + cosine).sum().backward();
  EXPECT_THAT(runs, ElementsAre(false, true));
  EXPECT_TRUE(x.grad().allclose(2 * (cosine - sine)));

  const auto g = [](const Tensor& in) { return (in * 2).sin(); };
  const auto frozen =
      compile([&](const Tensor& in) { return checkpoint(g, in); }, {.frozen = true});
  EXPECT_TRUE(autograd::grad({checkpoint(frozen, x).sum()}, {x})[0].allclose(2 * cosine));
}

}  // namespace
}  // namespace limpid::test
