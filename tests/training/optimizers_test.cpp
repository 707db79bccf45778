// The expected numbers are those that libtorch 2.14 gives.
#include <autograd/every_mode.h>
#include <device/mock_device.h>

#include <limpid/graph/compile.h>
#include <limpid/graph/export.h>
#include <limpid/interop/archive.h>
#include <limpid/optim/optim.h>
#include <limpid/optim/schedules.h>

#include <sstream>

namespace limpid::test {
namespace {

using namespace optim;
using ::testing::DoubleNear;
using ::testing::Key;
using ::testing::Pointwise;
using Make = std::function<std::unique_ptr<Optimizer>(const Tensor&)>;

template <class Kind, class Options>
Make make(const Options& options) {
  return [options](const Tensor& w) { return std::make_unique<Kind>(std::vector{w}, options); };
}

struct Case {
  Make make;
  std::vector<double> after_four_steps;
};

// LBFGS comes last.
std::vector<Case> cases() {
  return {{make<SGD>(SGDOptions(0.1).momentum(0.9).dampening(0.3).weight_decay(0.01)),
           {0.071005397836, -1.904472363094, -0.050372870712}},
          {make<Adam>(AdamOptions(0.1).weight_decay(0.1)),
           {0.601412945218, -1.608824363874, 0.111329264309}},
          {make<Adam>(AdamOptions(0.3).betas({0.5, 0.6}).amsgrad(true)),
           {-0.022007978674, -0.849570916596, -0.108567748109}},
          {make<AdamW>(AdamWOptions(0.3).betas({0.0, 0.6}).amsgrad(true)),
           {0.092616350236, -0.581474974565, 0.000098342173}},
          {make<RMSprop>(RMSpropOptions()), {0.726128990324, -1.641994428487, 0.249520417579}},
          {make<RMSprop>(
               RMSpropOptions(0.05).alpha(0.9).centered(true).momentum(0.5).weight_decay(0.1)),
           {0.253664069972, -1.035784997648, -0.068644359332}},
          {make<Adagrad>(
               AdagradOptions(0.3).lr_decay(0.1).initial_accumulator_value(0.5).weight_decay(0.1)),
           {0.366316265301, -1.404501413849, 0.058244906524}},
          {make<LBFGS>(LBFGSOptions(0.2).max_iter(2)),
           {-0.193091364962, -1.387272155828, -0.025973479471}}};
}

void step_once(Optimizer& optimizer, const Tensor& w) {
  optimizer.step([&] {
    optimizer.zero_grad();
    const Tensor loss = (w * w.sin()).sum();
    loss.backward();
    return loss;
  });
}

double rate_of(const Optimizer& optimizer, std::size_t group = 0) {
  return optimizer.param_groups()[group].options().get_lr();
}

using Training = EveryMode;
INSTANTIATE_TEST_SUITE_P(, Training, every_mode(), mode_name);

TEST_P(Training, GivesLibtorchsNumbersAcrossASaveAndALoad) {
  for (const Case& each : cases()) {
    const Tensor w = leaf({1, -2, 0.5});
    const auto first = each.make(w), second = each.make(w), third = each.make(w);
    for (int i = 0; i < 2; ++i) step_once(*first, w);
    std::stringstream bytes;
    save(first, bytes);
    second->param_groups()[0].options().set_lr(9);
    load(second, bytes);
    step_once(*second, w);
    third->load_state(second->state());
    step_once(*third, w);
    EXPECT_THAT(w.to_vector<double>(), Pointwise(DoubleNear(1e-11), each.after_four_steps));
  }
}

TEST(Optimizers, FollowAScheduleAlikeInEveryWayOfRunning) {
  MockDevice &eager = MockDevice::make(), &lazy = MockDevice::make({.lazy = true});
  eager.lacks = lazy.lacks = kFloat64;
  const std::vector<Case> all = cases();
  for (const Case& each : all) {
    const bool reads_elements = &each == &all.back();
    using Step = std::function<void()>;
    const auto train = [&](Device device, const std::function<Step(Step)>& wrap) {
      const Tensor w = tensor({1.0, -2.0, 0.5}, device).requires_grad_();
      const auto optimizer = each.make(w);
      StepLR schedule(*optimizer, 1, 0.5);
      const Step step = wrap([&] { step_once(*optimizer, w); });
      const int64_t downloaded = eager.stats().bytes_downloaded + lazy.stats().bytes_downloaded;
      for (int i = 0; i < 5; ++i) step(), schedule.step();
      EXPECT_TRUE(reads_elements ||
                  downloaded == eager.stats().bytes_downloaded + lazy.stats().bytes_downloaded);
      for (const auto& named : optimizer->state()) EXPECT_EQ(named.second.device(), device);
      return w.detach().cpu();
    };
    const Tensor expected = train(kCPU, std::identity());
    const auto agrees = [&](Device device, const std::function<Step(Step)>& wrap) {
      return train(device, wrap).allclose(expected, 1e-5, 1e-6);
    };
    EXPECT_TRUE(agrees(eager.device(), std::identity()));
    EXPECT_TRUE(agrees(lazy.device(), std::identity()));
    EXPECT_TRUE(agrees(kCPU, [&](const Step& step) -> Step {
      return [&, compiled = compile(step)] {
        compiled();
        EXPECT_TRUE(reads_elements || compiled.captures() == 1);
      };
    }));
    if (reads_elements) continue;
    EXPECT_TRUE(agrees(kCPU, [](const Step& step) { return compile(step, {.frozen = true}); }));
    EXPECT_TRUE(agrees(kCPU, [](const Step& step) { return export_program(step, std::tuple()); }));
  }
}

TEST(Optimizers, CorrectTheBiasAccuratelyWithoutFloat64) {
  MockDevice& mock = MockDevice::make();
  mock.lacks = kFloat64;
  const Tensor w = zeros(1, mock.device()).requires_grad_();
  Adam adam({w}, AdamOptions(1).betas({0.99999, 0.999999}));
  w.sum().backward();
  adam.step();
  EXPECT_THAT(w, HasValues({-1}, 1e-6));
}

TEST(Optimizers, LineSearchTakesLibtorchsPath) {
  const auto descend = [](LBFGSOptions options) {
    const Tensor w = leaf({-1.2, 1});
    LBFGS optimizer({w}, options.max_iter(8).line_search_fn("strong_wolfe"));
    const Tensor calls = zeros(1, kFloat64);
    const auto rosenbrock = [&] {
      calls.add_(1);
      optimizer.zero_grad();
      const Tensor loss = (1 - w[0]).square() + 100 * (w[1] - w[0].square()).square();
      loss.backward();
      return loss;
    };
    for (int i = 0; i < 2; ++i) optimizer.step(rosenbrock);
    return cat({w, calls});
  };
  EXPECT_THAT(descend(LBFGSOptions().history_size(3)),
              HasValues({-0.014589692038, -0.042217419996, 20}, 1e-8));
  EXPECT_THAT(descend(LBFGSOptions(0.01)), HasValues({-0.965720898632, 0.969955472049, 23}, 1e-8));
  EXPECT_THAT(descend(LBFGSOptions(30).max_eval(100)),
              HasValues({0.998386506157, 0.999037326123, 59}, 1e-8));
}

TEST(Optimizers, GroupsInheritWhatTheyLeaveAtItsDefault) {
  const Tensor a = leaf({1}), b = leaf({1});
  AdamW optimizer({OptimizerParamGroup({a})}, AdamWOptions(0.5).betas({0.1, 0.2}).eps(1));
  optimizer.add_param_group(
      {{b}, std::make_unique<AdamWOptions>(AdamWOptions().betas({0.9, 0.3}))});
  EXPECT_TRUE(static_cast<AdamWOptions&>(optimizer.param_groups()[1].options()) ==
              AdamWOptions(0.5).betas({0.9, 0.3}).eps(1));
  EXPECT_TRUE(optimizer.state().contains("lr.1") && optimizer.state().contains("1.exp_avg"));
  EXPECT_THAT(refusal([&] { optimizer.add_param_group(std::vector{a}); }),
              HasSubstr("in an earlier one too"));
  EXPECT_THAT(refusal([&] {
                optimizer.add_param_group({{leaf(1)}, std::make_unique<SGDOptions>()});
              }),
              HasSubstr("type of options"));
}

TEST(Optimizers, RateIsOneValueAsNumberAndTensor) {
  SGD sgd({leaf({1})}, 1.0);
  auto& options = static_cast<SGDOptions&>(sgd.param_groups()[0].options());
  const Tensor rate = sgd.lr();
  rate.mul_(0.5);
  EXPECT_EQ(options.lr(), 0.5);
  options.lr() *= 0.5;
  sgd.step();
  EXPECT_THAT(rate, HasValues({0.25}));
  options = SGDOptions(2);
  EXPECT_THAT(rate, HasValues({2}));
  export_program([&] { sgd.lr().add_(1); }, std::tuple())();
  EXPECT_EQ(options.lr(), 3);
  EXPECT_THAT(refusal([&] { export_program([&] { options.lr(4); }, std::tuple()); }),
              HasSubstr("would be a constant"));
  sgd.param_groups()[0].set_options(std::make_unique<SGDOptions>(5));
  EXPECT_THAT(rate, HasValues({5}));
}

TEST(Optimizers, StateFollowsTheParametersAndTheOptions) {
  const Tensor w = ones(1).requires_grad_(), frozen = ones(1);
  SGD sgd({w, frozen}, 0.5);
  static_cast<SGDOptions&>(sgd.param_groups()[0].options()).momentum(0.5);
  EXPECT_THAT(sgd.state(), ElementsAre(Key("0.momentum_buffer"), Key("lr")));
  w.set_data(w.to(reference::device(), kFloat64));
  frozen.requires_grad_();
  (w.sum().cpu() + frozen.sum()).backward();
  for (int i = 0; i < 2; ++i) sgd.step();
  EXPECT_THAT(w, HasValues({-0.25}));
  EXPECT_THAT(frozen, HasValues({-0.25}));
  EXPECT_EQ(sgd.state().at("0.momentum_buffer").device(), reference::device());
}

TEST(Optimizers, LoadChangesNothingIfItRefuses) {
  std::stringstream bytes;
  save(Adam({leaf({1, 2})}, 0.5), bytes);
  Adam other_sizes({leaf({1})}), more({leaf({1, 2}), leaf({1})});
  SGD other_kind({leaf({1, 2})});
  EXPECT_THAT(refusal([&] { load(other_sizes, bytes); }), HasSubstr("to have sizes [1], got [2]"));
  EXPECT_THAT(refusal([&] { load(more, bytes); }), HasSubstr("2 parameters in group 0, got 1"));
  EXPECT_THAT(refusal([&] { load(other_kind, bytes); }), HasSubstr("`param_groups.0.momentum`"));
  EXPECT_EQ(rate_of(other_sizes), 1e-3);
  Adam other_names(NamedTensors{{"weight", leaf({1, 2})}});
  EXPECT_THAT(refusal([&] { load(other_names, bytes); }), HasSubstr("no state named `0.exp_avg`"));
  EXPECT_EQ(rate_of(other_names), 1e-3);
}

TEST(Schedulers, RefuseImpossibleCounts) {
  SGD sgd({leaf({1})});
  StepLR steps(sgd, 2);
  ReduceLROnPlateauScheduler plateau(sgd);
  for (const int64_t count : {int64_t{-1}, int64_t{1} << 31}) {
    serialize::OutputArchive archive;
    archive.write("step_count", count);
    archive.write("best", 1.0);
    archive.write("counts", std::vector<int64_t>{0, 0, count});
    std::stringstream bytes;
    archive.save_to(bytes);
    EXPECT_THAT(refusal([&] { load(steps, bytes); }), HasSubstr("expected a count"));
    EXPECT_THAT(refusal([&] { load(plateau, bytes); }), HasSubstr("expected a count"));
  }
}

template <class Scheduler, class... Args>
std::vector<double> first_rates(const Args&... args) {
  SGD sgd({leaf({1})}, 1.0);
  Scheduler scheduler(sgd, args...);
  std::vector<double> rates(6);
  for (double& rate : rates) rate = rate_of(sgd), scheduler.step();
  return rates;
}

TEST(Schedulers, GiveTheirRates) {
  const auto are = [](const std::vector<double>& rates) {
    return Pointwise(DoubleNear(1e-15), rates);
  };
  EXPECT_THAT(first_rates<StepLR>(2, 0.5), are({1, 1, 1, 0.5, 0.5, 0.25}));
  EXPECT_THAT(first_rates<LinearLR>(0.25, 1, 3), are({0.25, 0.5, 0.75, 1, 1, 1}));
  EXPECT_THAT(first_rates<CosineAnnealingLR>(3, 0.2), are({1, 0.8, 0.4, 0.2, 0.4, 0.8}));
  EXPECT_THAT(first_rates<WarmupCosineLR>(2, 4), are({0, 0.5, 1, 0.5, 0, 0}));
  EXPECT_THAT(first_rates<LambdaLR>([](int64_t step) { return step % 2; }),
              are({0, 1, 0, 1, 0, 1}));
  EXPECT_THAT(refusal([] { first_rates<StepLR>(0); }), HasSubstr("step_size to be positive"));
}

TEST(Schedulers, Resume) {
  SGD first({leaf({1})}, 1.0), second({leaf({1})}, 7.0);
  LinearLR before(first, 0, 1, 4), after(second, 0, 1, 4);
  before.step();
  std::stringstream bytes;
  save(before, bytes);
  load(after, bytes);
  EXPECT_EQ(rate_of(second), 0.25);
  after.step();
  EXPECT_EQ(rate_of(second), 0.5);
}

TEST(Schedulers, ReduceTheRateOnAPlateau) {
  using Plateau = ReduceLROnPlateauScheduler;
  SGD sgd({leaf({1})}, 1.0);
  Plateau scheduler(sgd, Plateau::min, 0.5, 1, 0.1, Plateau::rel, 1, {0.125});
  std::vector<double> rates{5, 4, 3.9, 3.8, 3.7, 3.7, 3.7, 3.7, 3.7, 3.7, 3.7, 3.7, 3.7};
  for (double& each : rates) scheduler.step(static_cast<float>(each)), each = rate_of(sgd);
  EXPECT_THAT(rates,
              ElementsAre(1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.125, 0.125, 0.125, 0.125));
}

}  // namespace
}  // namespace limpid::test
