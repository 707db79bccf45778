// Derivatives of reductions, normalisations and losses, and what they save.
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Inputs = const std::vector<Tensor>&;

void expect_two_orders(const char* name, Tensor (*function)(Inputs),
                       const std::vector<Dims>& sizes = {{3, 4, 2}}) {
  manual_seed(1);
  std::vector<Tensor> inputs;
  inputs.reserve(sizes.size());
  for (const Dims& size : sizes) inputs.push_back(randn(size, kFloat64).requires_grad_());
  EXPECT_EQ(refusal([&] { autograd::gradcheck(function, inputs); }), "no refusal") << name;
  EXPECT_EQ(refusal([&] { autograd::gradgradcheck(function, inputs); }), "no refusal") << name;
}

Tensor classes() { return tensor({3, 0, -100, 1, 1, 2}, kInt64).view({3, 2}); }
Tensor class_weights() { return arange(1, 5).to(kFloat64); }

// clang-format off
TEST(ReductionDerivatives, AgreeWithFiniteDifferences) {
  expect_two_orders("sum", [](Inputs in) { return in[0].sum({0, -1}).square(); });
  expect_two_orders("mean", [](Inputs in) { return in[0].mean(1, true).square(); });
  expect_two_orders("var", [](Inputs in) { return in[0].var({2, 0}, Scalar(2)); });
  expect_two_orders("std", [](Inputs in) { return in[0].std(1); });
  expect_two_orders("amin", [](Inputs in) { return in[0].amin(1) * in[0].max(); });
  expect_two_orders("max.dim", [](Inputs in) { return std::get<0>(in[0].max(1)).square(); });
  expect_two_orders("topk", [](Inputs in) { return std::get<0>(in[0].topk(2, 1)).square(); });
  expect_two_orders("logsumexp", [](Inputs in) { return in[0].logsumexp({0, 2}); });
  expect_two_orders("cumsum", [](Inputs in) { return in[0].cumsum(1).square(); });
  expect_two_orders("softmax", [](Inputs in) { return in[0].softmax(1); });
  expect_two_orders("log_softmax", [](Inputs in) { return in[0].log_softmax(0); });
}

TEST(NormDerivatives, AgreeWithFiniteDifferences) {
  expect_two_orders("layer_norm", [](Inputs in) { return layer_norm(in[0], {4, 2}, in[1], in[2]); },
                    {{3, 4, 2}, {4, 2}, {4, 2}});
  expect_two_orders("bias alone", [](Inputs in) { return layer_norm(in[0], 4, {}, in[1]); },
                    {{4}, {4}});
  expect_two_orders("rms_norm", [](Inputs in) { return rms_norm(in[0], 4, in[1]); }, {{3, 4}, {4}});
  expect_two_orders("training", [](Inputs in) {
    return batch_norm(in[0], in[1], in[2], class_weights(), class_weights(), true, 0.1, 1e-5);
  }, {{3, 4, 2}, {4}, {4}});
  expect_two_orders("no parameters", [](Inputs in) {
    return batch_norm(in[0], {}, {}, {}, {}, true, 0.1, 1e-5);
  }, {{5, 2}});
  expect_two_orders("inference", [](Inputs in) {
    return batch_norm(in[0], in[1], in[2], class_weights(), class_weights(), false, 0.1, 1e-5);
  }, {{3, 4, 2}, {4}, {4}});
}

TEST(LossDerivatives, AgreeWithFiniteDifferences) {
  expect_two_orders("mse_loss", [](Inputs in) { return mse_loss(in[0], in[1]); }, {{3, 2}, {2}});
  expect_two_orders("mean", [](Inputs in) { return nll_loss(in[0], classes(), class_weights()); });
  expect_two_orders("none", [](Inputs in) { return nll_loss(in[0], classes(), {}, Reduction::None); });
  expect_two_orders("smoothing", [](Inputs in) {
    return cross_entropy_loss(in[0], classes(), class_weights(), Reduction::Mean, -100, 0.2);
  });
  expect_two_orders("probabilities", [](Inputs in) {
    return cross_entropy_loss(in[0], in[1], in[2]);
  }, {{3, 4}, {3, 4}, {4}});
}
// clang-format on

TEST(ReductionDerivatives, TiesShareTheGradientUnlessAnIndexIsReturned) {
  const Tensor x = tensor({2.0, 1.0, 2.0}).requires_grad_();
  EXPECT_THAT(autograd::grad({x.max()}, {x})[0], HasValues({0.5, 0, 0.5}));
  EXPECT_THAT(autograd::grad({std::get<0>(x.max(0))}, {x})[0], HasValues({1, 0, 0}));
}

TEST(ReductionDerivatives, StdOfEqualValuesHasAGradientOfZero) {
  const Tensor x = ones({3}).requires_grad_();
  x.std().backward();
  EXPECT_THAT(x.grad(), HasValues({0, 0, 0}));
}

TEST(NormDerivatives, RunningStatisticsMayChangeBeforeBackward) {
  for (const bool training : {true, false}) {
    const Tensor x = tensor({1.0, 3.0}).view({2, 1}), weight = ones({1}).requires_grad_();
    const Tensor mean = full({1}, 2.0), variance = ones({1});
    const Tensor y = batch_norm(x, weight, {}, mean, variance, training, 0.1, 0);
    batch_norm(x * 5, weight, {}, mean, variance, true, 0.1, 0);
    y.backward(x);
    EXPECT_THAT(weight.grad(), HasValues({2}, 1e-6));
    EXPECT_FALSE(mean.requires_grad());
  }
}

TEST(LossDerivatives, ScoresMayChangeBeforeBackward) {
  const Tensor x = ones({1, 2}).requires_grad_(), scores = x.clone();
  const Tensor loss = nll_loss(scores, ones({1}, kInt64));
  scores.mul_(2);
  loss.backward();
  EXPECT_THAT(x.grad(), HasValues({0, -1}));
}

TEST(LossDerivatives, WeightOfTheClassesIsRefusedAGradient) {
  const Tensor loss = nll_loss(ones({1, 2}), ones({1}, kInt64), ones({2}).requires_grad_());
  EXPECT_THAT(refusal([&] { loss.backward(); }),
              HasSubstr("cannot give a gradient for the weight of the classes; detach it"));
}

}  // namespace
}  // namespace limpid::test
