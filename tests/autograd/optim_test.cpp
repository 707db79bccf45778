#include <autograd/every_mode.h>

namespace limpid::test {
namespace {

using optim::AdamW;
using optim::SGD;

using Optimizers = EveryMode;
INSTANTIATE_TEST_SUITE_P(, Optimizers, every_mode(), mode_name);

void train(optim::Optimizer& optimizer, const Tensor& w, int steps) {
  for (int i = 0; i < steps; ++i) {
    optimizer.zero_grad(i % 2 == 0);
    (w * w.sin()).sum().backward();
    optimizer.step();
  }
}

template <class Optimizer, class Options>
Tensor after_four_steps(const Options& options) {
  const Tensor w = leaf({1, -2, 0.5});
  Optimizer optimizer({{"w", w}, {"tied", w}, {"unused", leaf(1)}}, options);
  train(optimizer, w, 4);
  return w;
}

TEST_P(Optimizers, GivePyTorchsNumbers) {
  using Options = SGD::Settings;
  EXPECT_THAT(after_four_steps<SGD>(Options{.lr = 0.1}),
              HasValues({0.501621404470, -1.954774029655, 0.215036671066}, 1e-11));
  EXPECT_THAT(after_four_steps<SGD>(Options{.lr = 0.1, .momentum = 0.9, .weight_decay = 0.01}),
              HasValues({-0.093500790120, -1.872757782675, -0.130767062822}, 1e-11));
  EXPECT_THAT(after_four_steps<SGD>(Options{.lr = 0.1, .momentum = 0.9, .nesterov = true}),
              HasValues({-0.207428614480, -1.817424436647, -0.149489073981}, 1e-11));
  EXPECT_THAT(after_four_steps<AdamW>(AdamW::Settings{.lr = 0.1, .weight_decay = 0.1}),
              HasValues({0.568067777875, -1.559001524265, 0.098464055447}, 1e-11));
}

TEST_P(Optimizers, NameAListOfParametersByPosition) {
  const Tensor a = leaf({1, 2}), b = leaf({3});
  SGD braced({a, b}, {.lr = 0.5, .momentum = 0.9});
  (a.sum() + 2 * b.sum()).backward();
  braced.step();
  EXPECT_THAT(a, HasValues({0.5, 1.5}));
  SGD listed(std::vector{a, b}, {.momentum = 0.9});
  listed.load_state(braced.state());
  EXPECT_THAT(listed.state().at("1.momentum_buffer"), HasValues({2}));
}

TEST_P(Optimizers, ResumeFromTheirState) {
  const Tensor w = leaf({1, -2, 0.5});
  AdamW first({{"w", w}}, {.weight_decay = 0.1});
  first.lr().fill_(0.1);
  train(first, w, 2);
  AdamW second({{"w", w}}, {.weight_decay = 0.1});
  second.load_state(first.state());
  train(second, w, 2);
  EXPECT_THAT(w, HasValues({0.568067777875, -1.559001524265, 0.098464055447}, 1e-11));
  using ::testing::Key;
  EXPECT_THAT(second.state(),
              ElementsAre(Key("lr"), Key("w.exp_avg"), Key("w.exp_avg_sq"), Key("w.step")));
}

TEST_P(Optimizers, ReadNoElement) {
  const Tensor w = empty(3, device(kMeta).requires_grad(true));
  const IncludeGuard meta(Key::Meta);
  AdamW adam({{"w", w}});
  SGD sgd({{"w", w}}, {.momentum = 0.9});
  EXPECT_NO_THROW(train(adam, w, 2));
  EXPECT_NO_THROW(train(sgd, w, 2));
}

TEST_P(Optimizers, RefuseBadParametersOptionsAndState) {
  const Tensor w = leaf({1, 2});
  EXPECT_THAT(refusal([&] { SGD({{"y", w * 2}}); }), HasSubstr("SGD: expected `y` to be a leaf"));
  EXPECT_THAT(refusal([&] { AdamW({{"w", w}}, {.beta2 = 1}); }), HasSubstr("beta2"));
  SGD sgd({{"w", w}}, {.lr = 0.5, .momentum = 0.9});
  const Tensor lr = scalar_tensor(2);
  EXPECT_THAT(refusal([&] {
                sgd.load_state({{"lr", lr}});
              }),
              HasSubstr("named `w.momentum_buffer`"));
  EXPECT_THAT(refusal([&] {
                sgd.load_state({{"lr", lr}, {"w.momentum_buffer", ones(3)}});
              }),
              HasSubstr("to have sizes [2], got [3]"));
  EXPECT_THAT(sgd.lr(), HasValues({0.5}));
}

}  // namespace
}  // namespace limpid::test
