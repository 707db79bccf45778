// What a user can do with tensors on a device, eager or lazy.
#include <limpid/graph/compile.h>
#include <limpid/graph/control_flow.h>
#include <limpid/graph/export.h>
#include <limpid/graph/transforms.h>
#include <limpid/interop/npy.h>
#include <limpid/interop/safetensors.h>

#include <sstream>
#include <thread>

#include "mock_device.h"
#include "support/scratch_folder.h"

namespace limpid::test {
namespace {

class OnDevice : public testing::TestWithParam<bool> {
 protected:
  MockDevice& mock = MockDevice::make({.lazy = GetParam()});
  const Device device = mock.device();
};
INSTANTIATE_TEST_SUITE_P(EagerAndLazy, OnDevice, testing::Bool());

TEST(DeviceNames, AreParsedAndPrinted) {
  EXPECT_EQ(Device("cpu"), kCPU);
  EXPECT_EQ(Device("cuda:0"), kCUDA);
  EXPECT_NE(Device("cuda:1"), kCUDA);
  EXPECT_EQ(Device(kCUDA, 1).str(), "cuda:1");
  EXPECT_EQ(Device("cuda:1").type(), kCUDA);
  for (const std::string name :
       {"", "CPU", "cuda:", "cuda:-1", "cuda:1x", "cuda:128", "cpu:1", "abacus"}) {
    EXPECT_THAT(refusal([&] { Device{name}; }), testing::StartsWith("Device: ")) << name;
  }
}

TEST(DeviceNames, NeedABackendBeforeTheyAreUsed) {
  EXPECT_FALSE(is_available(kCUDA));
  EXPECT_EQ(refusal([] { ones(2).cuda(); }),
            "to: no backend is registered for the device \"cuda\"");
  const Device second = register_device("npu:1", std::make_shared<reference::Backend>());
  EXPECT_EQ(ones(2, Device("npu:1")).device(), second);
  EXPECT_FALSE(is_available(Device("npu")));
  for (const char* taken : {"npu:1", "cpu", "meta"}) {
    EXPECT_THAT(refusal([&] { register_device(taken, std::make_shared<reference::Backend>()); }),
                HasSubstr("already"));
  }
}

TEST_P(OnDevice, ATransferKeepsValuesAndTheOrderOfDimensions) {
  const Tensor host = arange(6.0).view({2, 3}).t(), there = host.to(device);
  host.zero_();
  EXPECT_EQ(there.device(), device);
  EXPECT_EQ(there.strides(), Dims({1, 3}));
  EXPECT_TRUE(there.to(device).is_same(there));
  EXPECT_EQ(there.cpu().strides(), Dims({1, 3}));
  EXPECT_THAT(there.cpu(), HasValues({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(there.to(reference::device(), kInt8), HasValues({0, 3, 1, 4, 2, 5}));
  EXPECT_THAT(host.copy_(there[1]), HasValues({1, 4, 1, 4, 1, 4}));
  EXPECT_THAT(there.copy_(tensor({7, 8})), HasValues({7, 8, 7, 8, 7, 8}));
  EXPECT_TRUE(there.to(kMeta).is_meta());
}

TEST_P(OnDevice, FactoriesTakeIt) {
  const Tensor x = ones(2, device);
  for (const Tensor& made :
       {x, arange(2, device), eye(2, device), linspace(0, 1, 2, device), tensor({1, 2}, device),
        empty(2, device), rand(2, device), randperm(2, device), x.new_zeros(3), zeros_like(x),
        randn_like(x), x.multinomial(1), ones_like(zeros(2), device), empty(0, device)}) {
    EXPECT_EQ(made.device(), device);
  }
  EXPECT_EQ(zeros_like(x, kCPU).device(), kCPU);
}

TEST_P(OnDevice, ViewsSeeEachOthersWrites) {
  const Tensor x = zeros({2, 3}, device), row = x[1], column = x.t()[2], kept = x.clone();
  row.add_(1);
  column.mul_(5);
  x.as_strided({2}, {4}).sub_(2);
  EXPECT_THAT(x, HasValues({-2, 0, 0, 1, -1, 5}));
  EXPECT_THAT(row, HasValues({1, -1, 5}));
  EXPECT_THAT(kept, HasValues({0, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(row.is_alias_of(x));
  EXPECT_EQ(x._version(), 3);
  EXPECT_EQ(mock.stats().fallbacks, 0);
}

TEST_P(OnDevice, StoragesGrow) {
  const Tensor x = arange(2, device), out = empty(0, x.options());
  EXPECT_THAT(x.resize_({3}).add_(1), HasValues({1, 2, 1}));
  EXPECT_THAT(add_out(out, x, x), HasValues({2, 4, 2}));
  EXPECT_THAT(cat({empty(0, x.options()), out}), HasValues({2, 4, 2}));
}

TEST_P(OnDevice, ElementsArePrintedAndSavedButNotAddressed) {
  const Tensor x = arange(3.0, device) * 2;
  EXPECT_EQ(x[2].item<int>(), 4);
  EXPECT_THAT((std::ostringstream() << x).str(), HasSubstr("on " + device.str()));
  const ScratchFolder folder;
  save_safetensors(folder / "x.safetensors", {{"x", x}, {"tied", x}});
  save_npy(folder / "x.npy", x);
  EXPECT_THAT(load_safetensors(folder / "x.safetensors").at("tied"), HasValues({0, 2, 4}));
  EXPECT_THAT(load_npy(folder / "x.npy"), HasValues({0, 2, 4}));
  EXPECT_THAT(refusal([&] { x.data_ptr<float>(); }), HasSubstr("call cpu() first"));
}

TEST_P(OnDevice, ReadingARowOfALargeTensorDownloadsOnlyThatRow) {
  const Tensor x = ones({1 << 14, 2}, device);
  EXPECT_THAT(x[5], HasValues({1, 1}));
  EXPECT_EQ(mock.stats().bytes_downloaded, 8);
}

TEST_P(OnDevice, ASeedGivesTheNumbersOfTheCpu) {
  const auto draw = [](Device on) {
    manual_seed(3);
    return cat({randn(3, on), empty(3, on).uniform_(), dropout(ones(8, on), 0.5, true)}).cpu();
  };
  EXPECT_TRUE(draw(device).equal(draw(kCPU)));
}

TEST_P(OnDevice, MixingDevicesIsRefused) {
  const Tensor x = ones(2, device), host = ones(2), other = ones(2, reference::device());
  const std::string mixed =
      "expected tensors on one device, got some on \"" + device.str() + "\" and some on ";
  EXPECT_EQ(refusal([&] { x + host; }),
            "add.Tensor: " + mixed + "\"cpu\"; move them with to(device)");
  EXPECT_THAT(refusal([&] { host.add_(x); }), HasSubstr(mixed));
  const auto mapped = func::vmap([&](const Tensor& row) { return row + host; });
  EXPECT_THAT(refusal([&] { mapped(x); }), HasSubstr(mixed));
  EXPECT_THAT(refusal([&] { host[0].add_(x[0]); }), HasSubstr(mixed));
  EXPECT_THAT(refusal([&] { add_out(host, x, x); }), HasSubstr(mixed));
  EXPECT_THAT(refusal([&] { cat({x, other}); }), HasSubstr(mixed + "\"reference\""));
  EXPECT_THAT(refusal([&] { host.set_(x); }), HasSubstr("expected a source on cpu"));
  const Tensor state = generator_state().to(device);
  const auto draw = [&] { call_by_name("randperm.generator", {state, 3, kInt64}); };
  EXPECT_THAT(refusal(draw), HasSubstr("expected the generator's state on the CPU"));
  EXPECT_THAT(host, HasValues({1, 1}));

  EXPECT_THAT(x * tensor(3.0), HasValues({3, 3}));
  EXPECT_THAT(x.index({tensor({1, 1, 0})}), HasValues({1, 1, 1}));
}

TEST_P(OnDevice, GradientsGoBackToEachTensorsDevice) {
  const Tensor host = tensor({1.0, 2.0}, requires_grad()), scale = tensor(3.0, requires_grad());
  const Tensor there = ones(2, limpid::device(device).requires_grad(true));
  const Tensor y = host.to(device) * there * scale;
  y[0].mul_(2);
  y.cpu().sum().backward();
  EXPECT_EQ(host.grad().device(), kCPU);
  EXPECT_EQ(scale.grad().device(), kCPU);
  EXPECT_EQ(there.grad().device(), device);
  EXPECT_THAT(host.grad(), HasValues({6, 3}));
  EXPECT_THAT(scale.grad(), HasValues({4}));
  EXPECT_THAT(there.grad(), HasValues({6, 6}));
}

TEST_P(OnDevice, TrainingNeedsNoFloat64AndNoTransfers) {
  mock.lacks = kFloat64;
  const auto train = [&](Device on) {
    manual_seed(0);
    const Tensor w = randn({3, 2}, on).requires_grad_(), x = randn({4, 2}, on),
                 target = randint(3, {4}, dtype(kInt64).device(on));
    optim::AdamW optimizer({w}, {.lr = 0.1});
    DeviceStats warm;
    for (int step = 0; step < 8; ++step) {
      if (step == 4) warm = mock.stats();
      optimizer.zero_grad();
      cross_entropy_loss(linear(x, w), target).backward();
      optimizer.step();
    }
    const DeviceStats end = mock.stats();
    EXPECT_EQ(end.compilations, warm.compilations);
    EXPECT_EQ(end.bytes_downloaded, warm.bytes_downloaded);
    EXPECT_EQ(end.fallbacks, 0);
    return w.detach().cpu();
  };
  EXPECT_TRUE(train(device).allclose(train(kCPU), 1e-5, 1e-6));
}

TEST_P(OnDevice, GuardsAndCompileChangeNothing) {
  const auto program = [&](const Tensor& host, const Tensor& there) {
    host[0].add_(1);
    there[1].copy_(host[0]).mul_(host[1]);
    there.add_(host.to(device)).add_(rand(2, device).floor());
    host.copy_(there * 2);
    return there.cpu() + host;
  };
  const std::function<Tensor(const Tensor&, const Tensor&)> ways[]{
      program, functionalize(program), functionalize(program, Remove::MutationsAndViews),
      compile(program)};
  for (const auto& way : ways) {
    const Tensor host = tensor({1.0, 3.0}), there = zeros(2, device);
    EXPECT_THAT(way(host, there), HasValues({6, 27}));
    EXPECT_THAT(host, HasValues({4, 18}));
    EXPECT_THAT(there, HasValues({2, 9}));
  }
}

TEST_P(OnDevice, ExportedAndFrozenProgramsRunWhereTheirInputsAre) {
  const auto program = [](const Tensor& cache, const Tensor& w) {
    cache[0].add_(arange(2.0, cache.options()) + tensor({1.0, 1.0}, cache.options()));
    return (cache * w).t()[1];
  };
  const auto inputs = [&] {
    return std::pair(ones({2, 2}, device), full(2, 3.0, device).requires_grad_());
  };
  const auto exported = export_program(program, std::tuple(inputs().first, inputs().second));
  const std::function<Tensor(const Tensor&, const Tensor&)> ways[]{
      exported, compile(program, {.frozen = true})};
  for (const auto& way : ways) {
    const auto [cache, w] = inputs();
    const Tensor y = way(cache, w);
    y.sum().backward();
    EXPECT_EQ(y.device(), device);
    EXPECT_THAT(y, HasValues({9, 3}));
    EXPECT_THAT(cache, HasValues({2, 3, 1, 1}));
    EXPECT_THAT(w.grad(), HasValues({0, 4}));
  }
}

TEST_P(OnDevice, CapturedBranchesAndLoopsHaveGradients) {
  const auto program = compile(
      [](const Tensor& x, const Tensor& w) {
        const Tensor y = cond(
            x.sum() > 0, [&] { return x * w; }, [&] { return x - w; });
        return while_loop([](const Tensor& v) { return v.abs().sum() > 1; },
                          [](const Tensor& v) { return v / 2; }, y);
      },
      {.frozen = true});
  const Tensor x = ones(2, device), w = full(2, 2.0, device).requires_grad_();
  const Tensor y = program(x, w) + program(-x, w);
  y.sum().backward();
  EXPECT_EQ(y.device(), device);
  EXPECT_THAT(y, HasValues({0.125, 0.125}));
  EXPECT_THAT(w.grad(), HasValues({0.125, 0.125}));
}

TEST_P(OnDevice, ThreadsShareIt) {
  const Tensor counts = zeros({4}, device);
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int step = 1; step <= 20; ++step) {
        counts[i].add_(1);
        if (step % 5 == 0) {
          EXPECT_EQ(counts[i].item<int>(), step);
        }
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(counts, HasValues({20, 20, 20, 20}));
}

}  // namespace
}  // namespace limpid::test
