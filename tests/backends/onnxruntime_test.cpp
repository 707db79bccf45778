// ONNX Runtime as a device and as a backend, with its CPU provider.
#include <limpid/backends/onnxruntime.h>
#include <limpid/check/check_device.h>
#include <limpid/dispatch/device.h>
#include <limpid/graph/compile.h>
#include <limpid/ops/decompositions.h>

#include "support/matchers.h"

namespace limpid::test {
namespace {

Device runtime() {
  static const Device device = onnxruntime::register_device();
  return device;
}

TEST(OnnxRuntime, RunsThePrimitivesAsTheCpuDoes) {
  DeviceCheckOptions options{.dtypes = {kFloat32, kInt64}, .sides = {3}};
  for (const Operator* op : primitive_operators()) options.operators.push_back(op->schema.name);
  const DeviceReport report = check_device(runtime(), options);
  EXPECT_TRUE(report.passed()) << report;
}

// It takes minutes: `./dev test-onnxruntime --gtest_also_run_disabled_tests`.
TEST(OnnxRuntime, DISABLED_RunsEveryOperatorAsTheCpuDoes) {
  const DeviceReport report = check_device(runtime());
  EXPECT_TRUE(report.passed()) << report;
}

TEST(OnnxRuntime, HoldsEveryDtype) {
  for (const DType dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = tensor({{0, 1}, {1, 0}}, dtype).to(runtime());
    x[0].copy_(x.t()[0].flip(0));
    EXPECT_THAT(x, HasValues({1, 0, 1, 0})) << dtype;
    EXPECT_EQ(x[1][0].clone().item<int>(), 1);
  }
}

TEST(OnnxRuntime, AStepThatWritesACacheIsOneSessionAndMovesOnlyItsArgumentAndResult) {
  const Tensor weight = randn({4, 4});
  const auto decode = [&](Device on) {
    const Tensor cache = zeros({16, 4}, on), w = weight.to(on);
    std::vector<Tensor> results;
    DeviceStats warm;
    for (int64_t i = 0; i < 16; ++i) {
      if (i == 6) warm = device_stats(runtime());
      cache[i].copy_(linear(tensor({1.0, 2.0, 3.0, 0.1 * i}).to(on), w).tanh());
      results.push_back(cache.softmax(1).sum(0).cpu());
    }
    const DeviceStats end = device_stats(runtime());
    EXPECT_EQ(end.compilations, warm.compilations);
    EXPECT_EQ(end.fallbacks, warm.fallbacks);
    EXPECT_EQ(end.runs - warm.runs, on == kCPU ? 0 : 10);
    EXPECT_EQ(end.bytes_downloaded - warm.bytes_downloaded, on == kCPU ? 0 : 10 * 16);
    EXPECT_LE(end.bytes_uploaded - warm.bytes_uploaded,
              10 * (16 + 16));  // The row is read and written at an offset.
    return stack(results);
  };
  EXPECT_TRUE(decode(runtime()).allclose(decode(kCPU), 1e-5, 1e-6));
}

TEST(OnnxRuntime, FollowsAWeightThatChangesAfterItHasBecomeAConstant) {
  const Tensor w = ones({128, 128}, runtime()), x = ones({1, 128}, runtime());
  for (int step = 0, value = 1; step < 120; ++step) {
    if (step == 30 || step == 110) w.fill_(++value), synchronize();
    EXPECT_EQ(x.mm(w).sum().item<int>(), value * 128 * 128) << step;
  }
}

Tensor trained(Device on, const std::optional<CompileOptions>& options) {
  manual_seed(0);
  const Tensor kernel = randn({3, 1, 3, 3}, on).requires_grad_(), images = randn({4, 1, 6, 6}, on);
  const Tensor labels = tensor({0, 2, 1, 2}, on);
  optim::AdamW optimizer({kernel}, {.lr = 0.05});
  std::function<void()> step = [&] {
    optimizer.zero_grad();
    const Tensor features = dropout(max_pool2d(conv2d(images, kernel).relu_(), 2), 0.25, true);
    cross_entropy_loss(features.mean({2, 3}), labels).backward();
    optimizer.step();
  };
  if (options) step = compile(step, *options);
  for (int i = 0; i < 5; ++i) step();
  return kernel.detach().cpu();
}

TEST(OnnxRuntime, TrainsAsTheCpuDoes) {
  const Tensor expected = trained(kCPU, {});
  EXPECT_TRUE(trained(runtime(), {}).allclose(expected, 1e-4, 1e-5));
  for (const bool frozen : {false, true}) {
    const CompileOptions options{.frozen = frozen, .backend = onnxruntime::backend()};
    EXPECT_TRUE(trained(kCPU, options).allclose(expected, 1e-4, 1e-5));
  }
}

TEST(OnnxRuntime, RefusesWhatTheCpuRefuses) {
  const auto pick = [](const Tensor& x, const Tensor& index) { return x.index_select(0, index); };
  const auto divide = [](const Tensor& x, const Tensor& y) { return div(x, y, "floor"); };
  const Tensor x = tensor({4, 5}), bad = tensor({0, -1});
  EXPECT_THAT(refusal([&] { pick(x.to(runtime()), bad.to(runtime())).cpu(); }),
              HasSubstr(refusal([&] { pick(x, bad); })));
  EXPECT_THAT(refusal([&] { divide(x.to(runtime()), bad.to(runtime())).cpu(); }),
              HasSubstr(refusal([&] { divide(x, bad); })));
  const CompileOptions options{.backend = onnxruntime::backend()};
  EXPECT_THAT(refusal([&] { compile(pick, options)(x, bad); }), HasSubstr("-1"));
  EXPECT_THAT(refusal([&] { compile(divide, options)(x, bad); }), HasSubstr("zero"));
}

TEST(OnnxRuntime, RefusesAProviderThatItLacks) {
  EXPECT_THAT(refusal([] { onnxruntime::register_device({.provider = "Abacus"}, "abacus"); }),
              HasSubstr("register_device: ONNX Runtime cannot use the provider \"Abacus\""));
}

}  // namespace
}  // namespace limpid::test
