#include <limpid/graph/compile.h>
#include <limpid/interop/safetensors.h>
#include <limpid/nn/nn.h>
#include <support/matchers.h>
#include <support/scratch_folder.h>
#include "reference_device.h"

namespace limpid::test {
namespace {

namespace F = nn::functional;
using ::testing::DoubleNear;

struct NetImpl : nn::Cloneable<NetImpl> {
  NetImpl() { NetImpl::reset(); }
  void reset() override {
    fc = register_module("fc", nn::Linear(3, 2));
    norm = register_module("norm", nn::BatchNorm1d(2));
    scale = register_parameter("scale", ones({2}));
  }
  Tensor forward(const Tensor& x, double shift = 0) { return norm(fc(x)) * scale + shift; }

  nn::Linear fc = nullptr;
  nn::BatchNorm1d norm = nullptr;
  Tensor scale;
};
LIMPID_MODULE(Net);

struct Plain : nn::Module {};

TEST(Module, ListsItsOwnStateBeforeItsChildrens) {
  const Net net;
  EXPECT_THAT(net->named_parameters().keys(),
              ElementsAre("scale", "fc.weight", "fc.bias", "norm.weight", "norm.bias"));
  EXPECT_THAT(net->named_parameters(false).keys(), ElementsAre("scale"));
  EXPECT_THAT(net->named_buffers().keys(),
              ElementsAre("norm.running_mean", "norm.running_var", "norm.num_batches_tracked"));
  EXPECT_THAT(net->named_modules("net").keys(), ElementsAre("net", "net.fc", "net.norm"));
  EXPECT_EQ(net->modules(false)[0]->as<nn::Linear>(), net->fc.get());
  EXPECT_EQ(net->modules(false)[1]->as<nn::Linear>(), nullptr);
  EXPECT_EQ(net->fc->name(), "torch::nn::LinearImpl");
}

TEST(Module, RefusesMisuse) {
  Plain plain;
  plain.register_buffer("a", ones({1}));
  EXPECT_THAT(refusal([&] { plain.register_buffer("a", ones({1})); }), HasSubstr("'a' already"));
  EXPECT_THAT(refusal([&] { plain.register_parameter("a.b", ones({1})); }), HasSubstr("no dot"));
  EXPECT_THAT(refusal([&] { plain.modules(); }), HasSubstr("include_self"));
  EXPECT_THAT(refusal([&] { plain.clone(); }), HasSubstr("Cloneable"));
  EXPECT_THAT(refusal([&] { nn::Linear{nullptr}(ones({1})); }), HasSubstr("empty holder"));
  EXPECT_THAT(refusal([&] { Net()->to(kInt64); }), HasSubstr("floating-point"));
}

TEST(Module, ToKeepsTheTensorsThatOthersHold) {
  for (const int mode : {0, 1, 2}) {
    const Net net;
    const Tensor held = net->fc->weight, x = randn({4, 3});
    net(x).square().sum().backward();
    const Tensor before = held.detach().clone();
    const auto convert_and_step = [&] {
      net->to(kFloat64);
      net(x.to(kFloat64)).square().sum().backward();
      const NoGradGuard no_grad;
      held.add_(1);
    };
    std::optional<FunctionalizeGuard> guard;
    if (mode == 1) guard.emplace();
    mode == 2 ? compile(convert_and_step)() : convert_and_step();
    guard.reset();
    EXPECT_TRUE(held.is_same(net->parameters()[1]) && held.is_leaf() && held.requires_grad());
    EXPECT_EQ(held.grad().dtype(), kFloat64);
    EXPECT_TRUE(held.equal(before.to(kFloat64) + 1));
  }
}

TEST(Module, GoesToADeviceAndBack) {
  const Net net;
  const Tensor x = randn({4, 3}), expected = net(x);
  net->to(reference::device());
  EXPECT_EQ(net->norm->running_var.device(), reference::device());
  EXPECT_TRUE(net->clone(kCPU)->as<Net>()->forward(x).allclose(expected));
  net->to(kCPU);
  EXPECT_TRUE(net(x).allclose(expected));
}

TEST(Module, ACloneSharesNothing) {
  const Net net;
  net->eval();
  const Net copy = std::dynamic_pointer_cast<NetImpl>(net->clone());
  const Tensor x = randn({4, 3}), expected = net(x);
  for (const Tensor& parameter : net->parameters()) nn::init::zeros_(parameter);
  EXPECT_TRUE(copy(x).equal(expected));
  EXPECT_TRUE(copy->fc->weight.is_same(copy->named_parameters()["fc.weight"]));

  const auto table = nn::Embedding::from_pretrained(ones({2, 1}));
  nn::init::zeros_(table->clone()->parameters()[0]);
  EXPECT_THAT(table->weight, HasValues({1, 1}));
  EXPECT_FALSE(table->weight.requires_grad());
}

TEST(StateDict, GoesThroughAFile) {
  const ScratchFolder folder;
  const Net saved, loaded;
  const Tensor x = randn({4, 3});
  saved(x);
  save_safetensors(folder / "net", saved->state_dict());
  loaded->load_state_dict(load_safetensors(folder / "net").tensors);
  saved->eval();
  loaded->eval();
  EXPECT_TRUE(loaded(x).equal(saved(x)));
}

TEST(StateDict, ReportsWhatDoesNotMatch) {
  const nn::Linear fc(1, 1);
  nn::init::zeros_(fc->weight);
  const NamedTensors state{{"weight", ones({1, 1})}, {"gain", ones({1})}};
  EXPECT_THAT(refusal([&] { fc->load_state_dict(state); }),
              HasSubstr("missing keys [bias], unexpected keys [gain]"));
  EXPECT_THAT(refusal([&] {
                fc->load_state_dict({{"bias", ones({1})}, {"weight", ones({2})}});
              }),
              HasSubstr("expected sizes [1, 1] for 'weight', got [2]"));
  EXPECT_THAT(fc->weight, HasValues({0}));
  const nn::IncompatibleKeys keys = fc->load_state_dict(state, false);
  EXPECT_THAT(keys.missing_keys, ElementsAre("bias"));
  EXPECT_THAT(keys.unexpected_keys, ElementsAre("gain"));
  EXPECT_THAT(fc->weight, HasValues({1}));
}

TEST(Export, NamesAModulesTensors) {
  const nn::Sequential model{Net(), nn::ReLU()};
  const Tensor x = randn({4, 3});
  const auto program = export_program(model, {x});
  std::vector<std::string> exported, own;
  for (const auto& [name, tensor] : program.state()) exported.push_back(name);
  for (const auto& [name, tensor] : model->state_dict()) own.push_back(name);
  EXPECT_EQ(exported, own);
  EXPECT_TRUE(program(x).allclose(model(x)));
}

TEST(Sequential, TakesAnySignatureAndItsDefaults) {
  const Net net;
  net->eval();
  const Tensor x = randn({4, 3});
  const nn::Sequential model(net, nn::Sequential(nn::Functional(leaky_relu, 0.5)));
  EXPECT_TRUE(model(x).equal(net(x).leaky_relu(0.5)));
  EXPECT_TRUE(model(x, 2.0).equal(net(x, 2).leaky_relu(0.5)));
  EXPECT_THAT(refusal([&] { model(x, 2); }), HasSubstr("expected a double, got a int"));
  EXPECT_THAT(refusal([&] { model(x, 2.0, x); }), HasSubstr("got 3"));
  EXPECT_THAT(refusal([&] { model->at<nn::LinearImpl>(0); }), HasSubstr("LinearImpl"));

  const nn::Sequential recurrent(nn::Linear(3, 2), nn::GRU(2, 5));
  const auto [steps, last] = recurrent->forward<std::tuple<Tensor, Tensor>>(x.unsqueeze(1));
  EXPECT_EQ(last.sizes(), Dims({1, 1, 5}));
}

TEST(Containers, KeepTheirNamesInStep) {
  const nn::ModuleList list(nn::Linear(1, 1), nn::PReLU{});
  list->insert(0, nn::Tanh());
  EXPECT_THAT(list->clone()->named_parameters().keys(),
              ElementsAre("1.weight", "1.bias", "2.weight"));

  EXPECT_THAT(refusal([&] { list[3]; }), HasSubstr("one of 3 modules, got 3"));

  const nn::ModuleDict dict(nn::ModuleDictImpl::Pairs{{"a", list[1]}, {"b", list[2]}});
  dict->pop("a");
  EXPECT_THAT(dict->clone()->named_parameters().keys(), ElementsAre("b.weight"));

  const nn::ParameterList vectors(ones({1}), ones({2}).requires_grad_());
  EXPECT_FALSE(vectors[0].requires_grad());
  EXPECT_TRUE(vectors->clone()->named_parameters()["1"].requires_grad());

  const nn::ParameterDict named;
  named->insert("w", ones({2}));
  named->update(vectors->named_parameters());
  EXPECT_THAT(named->keys(), ElementsAre("w", "0", "1"));
}

TEST(Init, GivesTheStatedSpread) {
  const Tensor w = empty({100, 50, 2}).requires_grad_();
  const auto deviation = [](const Tensor& x) { return x.std().item<double>(); };
  EXPECT_THAT(deviation(nn::init::xavier_uniform_(w)), DoubleNear(std::sqrt(2.0 / 300), 0.003));
  EXPECT_THAT(deviation(nn::init::xavier_normal_(w, 2)), DoubleNear(std::sqrt(8.0 / 300), 0.006));
  EXPECT_THAT(deviation(nn::init::kaiming_uniform_(w, 1)), DoubleNear(0.1, 0.003));
  EXPECT_THAT(deviation(nn::init::kaiming_normal_(w, 0, kFanOut, kReLU)), DoubleNear(0.1, 0.004));
  EXPECT_THAT(nn::Conv1d(50, 100, 2)->weight.abs().max().item<double>(), DoubleNear(0.1, 0.001));
  EXPECT_THAT(nn::Linear(25, 400)->weight.abs().max().item<double>(), DoubleNear(0.2, 0.001));
}

TEST(Init, GivesTheStatedStructure) {
  const Tensor wide = nn::init::orthogonal_(empty({2, 3, 2}), 2).flatten(1);
  EXPECT_THAT(wide.mm(wide.t()), HasValues({4, 0, 0, 4}, 1e-5));
  EXPECT_THAT(nn::init::dirac_(empty({2, 1, 3})), HasValues({0, 1, 0, 0, 0, 0}));
  EXPECT_THAT((nn::init::sparse_(empty({10, 2}), 0.25) == 0).sum(0), HasValues({3, 3}));
}

TEST(Utils, ClipGradientsAsOneVector) {
  const Tensor a = zeros({1}).requires_grad_(), b = zeros({1}).requires_grad_();
  (3 * a + 4 * b).sum().backward();
  EXPECT_EQ(nn::utils::clip_grad_norm_({a, b, zeros({1})}, 10), 5);
  EXPECT_EQ(nn::utils::clip_grad_norm_({a, b}, 1), 5);
  nn::utils::clip_grad_value_(b, 0.7);
  EXPECT_THAT(cat({a.grad(), b.grad()}), HasValues({0.6, 0.7}, 1e-6));
  a.grad().div_(0);
  EXPECT_THAT(refusal([&] { nn::utils::clip_grad_norm_(a, 1, 2, true); }), HasSubstr("finite"));

  nn::utils::vector_to_parameters(tensor({5., 6.}), {b, a});
  EXPECT_THAT(nn::utils::parameters_to_vector({a, b}), HasValues({6, 5}));
}

TEST(Layers, RefuseWhatTheyWouldGetWrong) {
  const Tensor x = ones({2, 1, 4});
  EXPECT_THAT(refusal([&] { nn::MultiheadAttention(4, 2)(x, x, x, Tensor(), true, eye(2) > 0); }),
              HasSubstr("masked_fill"));
  EXPECT_THAT(refusal([] { nn::GRU(nn::GRUOptions(2, 3).proj_size(1)); }), HasSubstr("proj_size"));
  EXPECT_THAT(refusal([] { nn::Conv2d(nn::Conv2dOptions(3, 4, 1).groups(2)); }),
              HasSubstr("groups"));
  EXPECT_THAT(refusal([] { nn::MaxPool2dOptions({1, 2, 3}); }), HasSubstr("expected 2 numbers"));
  EXPECT_THAT(refusal([&] { F::interpolate(x); }), HasSubstr("size or a scale_factor"));
  EXPECT_THAT(refusal([&] {
                nn::utils::rnn::pack_sequence({x[0], x[0].repeat({2, 1})});
              }),
              HasSubstr("enforce_sorted"));
  const nn::BatchNorm1d norm(4);
  EXPECT_THAT(refusal([&] { norm(x[0]); }), HasSubstr("more than 1 value"));
  EXPECT_THAT(norm->num_batches_tracked, HasValues({0}));
}

}  // namespace
}  // namespace limpid::test
