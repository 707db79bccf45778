// Every rank runs every test, with EXPECT rather than ASSERT so that the ranks stay in step.
#include <limpid/autograd/checkpoint.h>
#include <limpid/distributed/distributed.h>
#include <limpid/graph/compile.h>
#include <limpid/graph/transforms.h>
#include <limpid/limpid.h>
#include <limpid/nn/linear.h>
#include <support/matchers.h>

#include "distributed/exchange.h"
#include "reference_device.h"

#include <cmath>

namespace limpid::distributed {
namespace {

using test::HasSubstr, test::HasValues, test::refusal;
using Step = std::function<Tensor(const Tensor&)>;

struct Way {
  const char* name;
  Step (*prepare)(const Step&);
};
const Way kWays[]{
    {"eager", [](const Step& step) { return step; }},
    {"guard",
     [](const Step& step) -> Step { return functionalize(step, Remove::MutationsAndViews); }},
    {"compiled", [](const Step& step) -> Step { return compile(step); }},
    {"frozen", [](const Step& step) -> Step { return compile(step, {.frozen = true}); }},
};

bool is_last() { return rank() == world_size() - 1; }

// Row r is the operand of rank r. All ranks draw the same numbers.
Tensor operands(const Dims& sizes) {
  Dims all{world_size()};
  for (const int64_t size : sizes) all.push_back(size);
  return randint(0, 9, all, kInt64).to(kFloat64);
}

TEST(Collectives, TakeAnyDtypeAndStrides) {
  for (const DType dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    SCOPED_TRACE(name(dtype));
    const Tensor all = operands({5, 2 * world_size()}).to(dtype).transpose(1, 2), x = all[rank()];
    const Tensor sum = all.to(kFloat64).sum(0).to(dtype);
    EXPECT_TRUE(all_reduce(x).equal(sum));
    EXPECT_TRUE(all_reduce(x, ReduceOp::Min).equal(all.amin({0})));
    EXPECT_TRUE(all_reduce(x, ReduceOp::Max).equal(all.amax({0})));
    EXPECT_TRUE(broadcast(x, world_size() - 1).equal(all[-1]));
    EXPECT_TRUE(all_gather(x).equal(all.flatten(0, 1)));
    EXPECT_TRUE(reduce_scatter(x).equal(sum.narrow(0, 2 * rank(), 2)));
    EXPECT_TRUE(all_reduce_(x).equal(sum));
  }
}

TEST(Collectives, TakeEmptyTinyAndLargeTensors) {
  for (const Dims& sizes : {Dims{}, Dims{0, 2}, Dims{2}, Dims{40001}}) {
    const Tensor all = operands(sizes), x = all[rank()];
    EXPECT_TRUE(all_reduce(x, ReduceOp::Avg).allclose(all.mean(0)));
    EXPECT_TRUE(broadcast(x).equal(all[0]));
    EXPECT_TRUE(all_gather(x).flatten().equal(all.flatten()));
  }
  EXPECT_THAT(all_reduce(tensor({is_last() ? NAN : 1.0}), ReduceOp::Min), HasValues({NAN}));
}

TEST(Collectives, SumInTheOrderOfTheRanks) {
  const Tensor all = randn({world_size(), 1000});
  Tensor sum = all[0];
  for (int i = 1; i < world_size(); ++i) sum = sum + all[i];
  EXPECT_TRUE(all_reduce(all[rank()]).equal(sum));
}

TEST(Collectives, DifferentiateTheSumOfAllRanksLosses) {
  const int n = world_size();
  const auto each = [&](const Tensor& x) { return stack(std::vector<Tensor>(n, x)); };
  const std::pair<Step, Step> cases[]{
      {[](auto& x) { return all_reduce(x); }, [&](auto& all) { return each(all.sum(0)); }},
      {[](auto& x) { return all_reduce_(x * 1, ReduceOp::Avg); },
       [&](auto& all) { return each(all.mean(0)); }},
      {[](auto& x) { return all_reduce(x, ReduceOp::Max); },
       [&](auto& all) { return each(all.amax({0})); }},
      {[&](auto& x) { return broadcast(x, n - 1); }, [&](auto& all) { return each(all[-1]); }},
      {all_gather, [&](auto& all) { return each(all.flatten(0, 1)); }},
      {[](auto& x) { return reduce_scatter(x); },
       [&](auto& all) {
         return all.sum(0).view({n, 2, 3});
       }},
      {[](auto& x) { return reduce_scatter(x, ReduceOp::Min); },
       [&](auto& all) {
         return all.amin({0}).view({n, 2, 3});
       }},
  };
  for (const auto& [collective, on_one_rank] : cases) {
    const Tensor all = operands({2 * n, 3}).requires_grad_(), results = on_one_rank(all);
    const Tensor weights = randn_like(results), x = all.detach()[rank()].requires_grad_();
    results.backward(weights);
    collective(x).backward(weights[rank()]);
    EXPECT_TRUE(x.grad().allclose(all.grad()[rank()]));
  }
}

// Rank 0 runs eagerly, so a call that another rank dropped, merged or moved would not match.
TEST(Collectives, KeepTheirNumberAndOrderInEveryMode) {
  const Step body = [](const Tensor& x) {
    const Tensor y = x * 2;
    all_gather(x);
    all_reduce(x.narrow(0, 0, 0));
    const Tensor twice = all_reduce(x) + all_reduce(x);
    barrier();
    broadcast_(y.narrow(0, 1, 2));
    return y + twice;
  };
  for (const Way& way : kWays) {
    const Step step = rank() == 0 && world_size() > 1 ? body : way.prepare(body);
    for (int call = 0; call < 3; ++call) {
      const Tensor all = operands({3}), expected = 2 * (all[rank()] + all.sum(0));
      expected.narrow(0, 1, 2).add_((all[0] - all[rank()]).narrow(0, 1, 2), 2);
      const auto before = exchanges_started();
      EXPECT_TRUE(step(all[rank()].clone()).equal(expected)) << way.name;
      EXPECT_EQ(exchanges_started() - before, 6U) << way.name;
    }
  }
}

TEST(Collectives, WorkOnADeviceAndUnderVmap) {
  const Tensor all = operands({2, 3}).to(kFloat32), x = all[rank()].to(reference::device());
  EXPECT_TRUE(all_reduce_(x).cpu().equal(all.sum(0)));
  const auto gather = func::vmap([](const Tensor& row) { return all_gather(row); });
  EXPECT_TRUE(gather(all[rank()]).equal(all.transpose(0, 1).flatten(1)));
}

TEST(Collectives, RefuseBadArguments) {
  EXPECT_THAT(refusal([] { broadcast(ones({1}), world_size()); }), HasSubstr("expected a root"));
  EXPECT_THAT(refusal([] { reduce_scatter(ones({})); }), HasSubstr("split evenly"));
  EXPECT_THAT(refusal([] { all_reduce(arange(2), ReduceOp::Avg); }), HasSubstr("floating-point"));
}

TEST(Collectives, FailOnAllRanksIfOneDiffersAndChangeNothing) {
  if (world_size() == 1) GTEST_SKIP();
  const std::pair<void (*)(), const char*> others[]{
      {[] {
         all_reduce(ones({3, 2}));
       },
       "all_reduce(float32[3, 2], sum)"},
      {[] {
         all_reduce(ones({2, 3}, kInt32));
       },
       "all_reduce(int32[2, 3], sum)"},
      {[] {
         all_reduce(ones({2, 3}), ReduceOp::Max);
       },
       "all_reduce(float32[2, 3], max)"},
      {[] {
         broadcast(ones({2, 3}), -1);
       },
       "expected a root"},
      {barrier, "barrier()"},
  };
  for (const auto& other : others) {
    const Tensor x = ones({2, 3});
    EXPECT_THAT(refusal([&] { is_last() ? other.first() : void(all_reduce_(x)); }),
                HasSubstr(other.second));
    EXPECT_THAT(x, HasValues({1, 1, 1, 1, 1, 1}));
  }
  EXPECT_EQ(all_reduce(ones({})).item<int>(), world_size());
}

TEST(Sampler, GivesEachExampleToOneRank) {
  auto own = sampler(4 * world_size());
  own.reset();
  const auto indexes = own.next(100).value();
  const Tensor all = all_gather(tensor(std::vector<int64_t>(indexes.begin(), indexes.end())));
  EXPECT_TRUE(all.msort().equal(arange(4 * world_size())));
}

// ---- Training ----------------------------------------------------------------------------------

struct Net : nn::Module {
  explicit Net(int seed) {
    manual_seed(seed);
    first = register_module("first", nn::Linear(4, 8));
    spare = register_module("spare", nn::Linear(8, 8));
    last = register_module("last", nn::Linear(8, 1));
  }
  Tensor forward(const Tensor& x, bool uses_spare = false) {
    hidden = first(x).tanh();
    return last(uses_spare ? spare(hidden) : hidden).sub(x.sum({1}, true).sin()).square().mean();
  }
  nn::Linear first = nullptr, spare = nullptr, last = nullptr;
  Tensor hidden;
};

constexpr int64_t kTinyBuckets = 40;

Tensor share(const Tensor& batch) { return batch.chunk(world_size())[rank()]; }

void expect_same_gradients(const Net& net, const Net& alone) {
  for (std::size_t i = 0; i < net.parameters().size(); ++i) {
    const Tensor got = net.parameters()[i].grad(), expected = alone.parameters()[i].grad();
    EXPECT_TRUE(expected.defined() ? got.allclose(expected, 1e-5, 1e-6) : !got.defined()) << i;
  }
}

Tensor weights_after_training(const Net& net, const Way& way, const Step& find_gradients) {
  optim::SGD optimizer(net.parameters(), {.lr = 0.05, .momentum = 0.9});
  const Step step = way.prepare([&](const Tensor& x) {
    Tensor loss = find_gradients(x);
    optimizer.step();
    optimizer.zero_grad();
    return loss;
  });
  manual_seed(7);
  for (int i = 0; i < 100; ++i) step(randn({6, 4}));
  std::vector<Tensor> weights;
  for (const Tensor& each : net.parameters()) weights.push_back(each.detach().flatten());
  return cat(weights);
}

Tensor backward(Net& net, const Tensor& loss) {
  net.hidden = Tensor();
  loss.backward();
  return loss.detach();
}

TEST(Training, GivesTheWeightsOfOneProcessOnTheWholeBatch) {
  Net alone(0);
  const Tensor expected = weights_after_training(
      alone, kWays[0], [&](const Tensor& x) { return backward(alone, alone.forward(x)); });
  for (const Way& way : kWays) {
    const DistributedDataParallel model(std::make_shared<Net>(rank()), kTinyBuckets);
    const Tensor wrapped = weights_after_training(*model.module, way, [&](const Tensor& x) {
      return backward(*model.module, model(share(x)));
    });
    EXPECT_LT((wrapped - expected).abs().max().item<double>(), 1e-5) << way.name;
    EXPECT_TRUE(broadcast(wrapped).equal(wrapped)) << way.name;

    Net net(0);
    const Tensor by_hand = weights_after_training(net, way, [&](const Tensor& x) {
      Tensor loss = backward(net, net.forward(share(x)));
      average_gradients(net.parameters());
      return loss;
    });
    EXPECT_TRUE(by_hand.equal(wrapped) || way.prepare != kWays[0].prepare);
    EXPECT_LT((by_hand - expected).abs().max().item<double>(), 1e-5) << way.name;
  }
}

class Wrapper : public testing::Test {
 protected:
  void SetUp() override { manual_seed(1); }

  // Also shows that the ranks are in step after an Error.
  void expect_a_good_step() {
    const Tensor x = randn({6, 4});
    model->zero_grad();
    model(share(x)).backward();
    alone.forward(x).backward();
    expect_same_gradients(*model.module, alone);
  }

  Net alone{0};
  const DistributedDataParallel<std::shared_ptr<Net>> model{std::make_shared<Net>(rank()),
                                                            kTinyBuckets};
};

TEST_F(Wrapper, AccumulatesWithAndWithoutSync) {
  for (const bool syncs : {false, true, false, false, true, true}) {
    const Tensor x = randn({6, 4});
    const auto before = exchanges_started();
    if (syncs) {
      model(share(x)).backward();
    } else {
      const auto guard = model.no_sync();
      model(share(x), true).backward();
      EXPECT_EQ(exchanges_started(), before);
    }
    alone.forward(x, !syncs).backward();
    if (syncs) expect_same_gradients(*model.module, alone);
  }
}

TEST_F(Wrapper, SendsWhileTheBackwardPassGoesOn) {
  if (world_size() == 1) GTEST_SKIP();
  const Tensor loss = model(ones({2, 4}));
  const auto before = exchanges_started();
  auto midway = before;
  model->hidden.register_hook([&](const Tensor&) { midway = exchanges_started(); });
  loss.backward();
  EXPECT_GT(midway, before);
  EXPECT_LT(midway, exchanges_started());
}

TEST_F(Wrapper, AveragesAPassThatIsRecordedRestrictedOrNested) {
  const Tensor x = randn({6, 4});
  for (Net* net : {model.module.get(), &alone}) {
    const Tensor own = net == &alone ? x : share(x), inner = net->forward(own * 2);
    const Tensor outer = net->forward(own);
    net->hidden.register_hook([&](const Tensor&) { inner.backward(); });
    outer.backward();
    net->forward(own, true).backward({}, {}, false, {net->spare->bias});
    net->forward(own).backward({}, {}, true);
  }
  expect_same_gradients(*model.module, alone);
  EXPECT_TRUE(model->last->weight.grad().requires_grad());
}

TEST_F(Wrapper, AveragesThroughFrozenFunctionsAndCheckpoints) {
  const Tensor x = randn({6, 4});
  const auto inner = [&](const Tensor& own) {
    Tensor loss = model->forward(own);
    model->hidden = Tensor();
    return loss;
  };
  compile(inner, {.frozen = true})(share(x)).backward();
  compile([&](const Tensor& own) { inner(own).backward(); }, {.frozen = true})(share(x));
  autograd::checkpoint(inner, share(x)).backward();
  (3 * alone.forward(x)).backward();
  expect_same_gradients(*model.module, alone);
}

TEST_F(Wrapper, AveragesAParameterThatIsUnfrozenLater) {
  model->first->weight.requires_grad_(false);
  model(ones({2, 4})).backward();
  model->first->weight.requires_grad_(true);
  model->zero_grad();
  const Tensor x = randn({6, 4});
  model->forward(share(x)).backward();
  alone.forward(x).backward();
  expect_same_gradients(*model.module, alone);
}

TEST_F(Wrapper, AveragesAPassThatReachesOnlyNewParameters) {
  const Tensor added = model->register_parameter("added", ones({1}));
  (added * rank()).sum().backward();
  EXPECT_EQ(added.grad().item<float>(), (world_size() - 1) / 2.0);
}

TEST_F(Wrapper, AveragesOnADevice) {
  model->to(reference::device());
  const Tensor x = randn({6, 4});
  model(share(x).to(reference::device())).backward();
  alone.forward(x).backward();
  EXPECT_TRUE(model->first->weight.grad().cpu().allclose(alone.first->weight.grad(), 1e-5, 1e-6));
}

TEST_F(Wrapper, FailsOnAllRanksIfTheyDisagreeOnWhichParametersHaveGradients) {
  if (world_size() == 1) GTEST_SKIP();
  EXPECT_THAT(refusal([&] {
                model(ones({2, 4}), is_last()).backward();
              }),
              HasSubstr("gradients for parameters [3]"));
  EXPECT_THAT(refusal([&] { average_gradients(model->parameters()); }),
              AllOf(HasSubstr("parameters [0-1 4-5]"), HasSubstr("parameters [0-5]")));
  expect_a_good_step();
}

TEST_F(Wrapper, FailsOnAllRanksIfOnesBackwardPassThrows) {
  const Tensor loss = model(ones({2, 4}));
  if (is_last()) model->hidden.register_hook([](const Tensor&) { throw Error("bad luck"); });
  EXPECT_THAT(refusal([&] { loss.backward(); }),
              HasSubstr(is_last() ? "bad luck" : "an exception in its backward pass"));
  expect_a_good_step();
}

TEST_F(Wrapper, FailsOnAllRanksIfOneSkipsABackwardPass) {
  if (world_size() == 1) GTEST_SKIP();
  if (is_last()) model(ones({2, 4}));
  EXPECT_THAT(refusal([&] { model(ones({2, 4})).backward(); }), HasSubstr("after 2 forward calls"));
  expect_a_good_step();
}

TEST_F(Wrapper, FailsOnAllRanksIfTheirModulesDiffer) {
  if (world_size() == 1) GTEST_SKIP();
  EXPECT_THAT(refusal([] { const DistributedDataParallel other(nn::Linear(2, 3 + rank())); }),
              HasSubstr("weight: float32[4, 2]"));
}

// The last test, as that rank takes part in nothing more.
TEST(Ending, OfOneRankIsAnErrorOnTheOthers) {
  if (is_last()) return;
  for (int call = 0; call < 2; ++call)
    EXPECT_THAT(refusal(barrier), HasSubstr("at the end of its program"));
}

}  // namespace
}  // namespace limpid::distributed
