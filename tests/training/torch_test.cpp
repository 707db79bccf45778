// What a program that was written for libtorch finds in <torch/torch.h>.
#include <c10/util/irange.h>
#include <torch/torch.h>

#include <support/matchers.h>
#include <support/scratch_folder.h>

#include <limpid/autograd/checkpoint.h>
#include <limpid/interop/safetensors.h>

namespace {

using limpid::test::HasValues;
using limpid::test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

TEST(Torch, GumbelSoftmaxDrawsClassesByTheirProbabilities) {
  namespace F = torch::nn::functional;
  const torch::Tensor logits = torch::tensor({0.2, 0.8}).log().repeat({4000, 1}).requires_grad_();
  const torch::Tensor hard = F::gumbel_softmax(logits, F::GumbelSoftmaxFuncOptions().hard(true));
  EXPECT_TRUE(hard.allclose(hard.round(), 0, 1e-6));
  EXPECT_NEAR(hard.mean(0)[1].item<double>(), 0.8, 0.03);
  hard.select(1, 1).sum().backward();
  EXPECT_THAT(logits.grad().sum(0).sgn_(), HasValues({-1, 1}));
  EXPECT_TRUE(F::logsigmoid(logits).allclose(logits.sigmoid().log()));
}

TEST(Torch, ModulesAndOptimizersChangeTheirMembers) {
  torch::nn::Module model;
  const auto first = model.register_module("first", torch::nn::Linear(2, 2));
  model.register_module("second", torch::nn::Linear(2, 2));
  model.unregister_module("first");
  EXPECT_THAT(model.named_parameters().keys(), ElementsAre("second.weight", "second.bias"));
  torch::optim::SGD optimizer(model.parameters(), 0.5);
  optimizer.add_parameters({first->bias});
  const torch::Tensor before = first->bias.detach().clone();
  first->bias.sum().backward();
  optimizer.step();
  EXPECT_TRUE(first->bias.allclose(before - 0.5));
}

TEST(Torch, HasLibtorchsMacrosAndNames) {
  const at::Tensor x = torch::ones({2, 3}, c10::ScalarType::Double);
  EXPECT_EQ(refusal([&] { TORCH_CHECK(x.dim() == 1, "got ", x.sizes()); }), "got [2, 3]");
  EXPECT_EQ(refusal([&] { AT_ASSERT(x.is_cuda()); }),
            "Expected x.is_cuda() to be true, but got false.");
  EXPECT_EQ(x.toString(), "CPUDoubleType");
  EXPECT_EQ(torch::cuda::device_count(), 0);
  EXPECT_THAT(torch::std(x, {1}, true), HasValues({0, 0}));
  EXPECT_THAT(torch::multiply(x, 2).fill_diagonal_(0), HasValues({0, 2, 2, 2, 0, 2}));
  EXPECT_THAT(torch::special::expit(x[1] - 1), HasValues({0.5, 0.5, 0.5}));
  for (const auto i : c10::irange(1, x.size(1))) x[0][i] = i;
  EXPECT_THAT(x[0], HasValues({1, 1, 2}));

  const c10::InferenceMode inference;
  EXPECT_TRUE(c10::InferenceMode::is_enabled() && !torch::autograd::GradMode::is_enabled());
}

TEST(Torch, FillsFromEachDistribution) {
  torch::manual_seed(0);
  const torch::Tensor x = torch::empty(20'000);
  EXPECT_THAT(x.random_(2, 5).mean(), HasValues({3}, 0.03));
  EXPECT_THAT(x.geometric_(0.25).mean(), HasValues({4}, 0.15));
  EXPECT_THAT(x.log_normal_(1, 0.5).log().std(), HasValues({0.5}, 0.02));
  EXPECT_THAT(x.cauchy_(1, 2).quantile(0.75), HasValues({3}, 0.2));
  EXPECT_THAT(x.bernoulli_(torch::tensor(0.25)).mean(), HasValues({0.25}, 0.02));
}

struct SignOptions : torch::optim::OptimizerCloneableOptions<SignOptions> {
  double get_lr() const override { return lr_; }
  void set_lr(double value) override { lr_ = value; }
  TORCH_ARG(double, lr) = 0.5;
};

struct SignDescent : torch::optim::Optimizer {
  explicit SignDescent(const std::vector<torch::Tensor>& parameters)
      : Optimizer({torch::optim::OptimizerParamGroup(parameters)},
                  std::make_unique<SignOptions>()) {}

  torch::Tensor step(LossClosure = nullptr) override {
    for (auto& group : param_groups_) {
      for (auto& p : group.params())
        p.data().sub_(p.grad().sign(), static_cast<SignOptions&>(group.options()).lr());
    }
    return {};
  }
};

TEST(Torch, TakesAnOptimiserOfYourOwn) {
  const torch::Tensor w = torch::ones(1, torch::requires_grad());
  SignDescent optimizer({w});
  torch::optim::StepLR scheduler(optimizer, 1, 0.5);
  (3 * w).backward();
  for (int i = 0; i < 3; ++i) optimizer.step(), scheduler.step();
  EXPECT_THAT(w, HasValues({-0.25}));
}

torch::nn::Sequential network(int64_t outputs) {
  return torch::nn::Sequential(torch::nn::BatchNorm1d(2), torch::nn::ReLU(),
                               torch::nn::Linear(torch::nn::LinearOptions(2, outputs).bias(false)));
}

TEST(Torch, SavesAModuleAsItsStateDict) {
  const limpid::test::ScratchFolder folder;
  torch::nn::Sequential trained = network(3), restored = network(3), other = network(4);
  const torch::Tensor x = torch::randn({4, 2});
  trained->forward(x);
  torch::save(trained, folder / "model.pt");
  EXPECT_THAT(limpid::load_safetensors(folder / "model.pt").tensors,
              ElementsAre(Key("0.bias"), Key("0.num_batches_tracked"), Key("0.running_mean"),
                          Key("0.running_var"), Key("0.weight"), Key("2.weight")));
  limpid::save_safetensors(folder / "plain", trained->state_dict());
  torch::load(restored, folder / "plain");
  trained->eval();
  restored->eval();
  EXPECT_TRUE(restored->forward(x).equal(trained->forward(x)));

  EXPECT_EQ(refusal([&] { torch::load(other, folder / "model.pt"); }),
            "load: expected `2.weight` to have sizes [4, 2], got [3, 2]");
  EXPECT_THAT(other->named_buffers()["0.running_mean"], HasValues({0, 0}));
  other = nullptr;
  EXPECT_THAT(refusal([&] { torch::load(other, folder / "model.pt"); }), HasSubstr("null pointer"));
}

TEST(Torch, ARefusedLoadPutsPlaceholdersBack) {
  torch::nn::Module saved, own;
  for (const char* name : {"empty", "meta", "plain"}) saved.register_buffer(name, torch::ones(2));
  const torch::Tensor empty = own.register_buffer("empty", torch::zeros(0)),
                      meta = own.register_buffer("meta", torch::zeros(3, torch::kMeta)),
                      plain = own.register_buffer("plain", torch::zeros(2));
  own.register_buffer("absent", torch::zeros(2));
  std::stringstream bytes;
  torch::save(saved, bytes);
  EXPECT_THAT(refusal([&] { torch::load(own, bytes); }), HasSubstr("`absent`"));
  EXPECT_THAT(empty.sizes(), ElementsAre(0));
  EXPECT_THAT(meta.sizes(), ElementsAre(3));
  EXPECT_TRUE(meta.is_meta());
  EXPECT_THAT(plain, HasValues({0, 0}));
}

TEST(Torch, LoadsIntoATensorThatIsInUse) {
  std::stringstream bytes;
  torch::save(torch::arange(2.0), bytes);
  const torch::Tensor weight = torch::zeros(3, torch::requires_grad());
  torch::Tensor handle = weight;
  torch::load(handle, bytes);
  EXPECT_THAT(weight, HasValues({0, 1}));
  EXPECT_TRUE(weight.requires_grad());
}

TEST(Torch, CheckpointedModuleCountsEachBatchOnce) {
  const torch::nn::BatchNorm1d norm(2);
  limpid::autograd::checkpoint(norm, torch::ones({4, 2})).sum().backward();
  EXPECT_THAT(norm->num_batches_tracked, HasValues({1}));
  EXPECT_THAT(norm->running_mean, HasValues({0.1, 0.1}, 1e-7));
  EXPECT_THAT(norm->bias.grad(), HasValues({4, 4}));
}

}  // namespace
