// What a backend is given, and what happens when it fails.
#include "mock_device.h"

namespace limpid::test {
namespace {

using testing::Contains;

TEST(EagerDevice, GetsAWriteToARowAsPureCallsThatEndInADonatedScatter) {
  MockDevice& mock = MockDevice::make();
  const Tensor x = zeros({2, 3}).to(mock.device());
  x[1].add_(1);
  EXPECT_THAT(mock.calls, ElementsAre("slice_copy.Tensor", "view_copy", "full", "add.Tensor",
                                      "view_copy", "slice_scatter"));
  EXPECT_THAT(mock.donations, Contains("slice_scatter").Times(2));
  EXPECT_THAT(x, HasValues({0, 0, 0, 1, 1, 1}));
}

TEST(EagerDevice, MayNotOverwriteABufferThatACloneOrAReshapeShares) {
  MockDevice& mock = MockDevice::make();
  const Tensor x = ones({2, 2}).to(mock.device()), copy = x.clone();
  x.add_(copy);
  const Tensor flat = x.view({4}).clone();
  x.add_(copy);
  EXPECT_THAT(mock.donations, IsEmpty());
  EXPECT_THAT(copy, HasValues({1, 1, 1, 1}));
  EXPECT_THAT(flat, HasValues({2, 2, 2, 2}));
  EXPECT_THAT(x, HasValues({3, 3, 3, 3}));
}

TEST(EagerDevice, GetsLinearWholeWithTheSameBufferForTheWeight) {
  MockDevice& mock = MockDevice::make();
  const Tensor x = ones({1, 2}).to(mock.device()), w = ones({2, 2}).to(mock.device());
  std::vector<void*> weights;
  mock.whole = "linear";
  mock.answer = [&](const Call& call, const Spec& spec) {
    weights.push_back(MockDevice::buffer_of(call.operands[1]).get());
    return Results{mock.make_value(spec, MockDevice::buffer_of(call.operands[0]))};
  };
  linear(linear(x, w), w);
  EXPECT_THAT(mock.calls, ElementsAre("linear", "linear"));
  EXPECT_EQ(weights[0], weights[1]);
  EXPECT_EQ(mock.stats().compilations, 1);
}

TEST(Fallback, RunsAndCountsWhatTheDeviceCannot) {
  for (const bool lazy : {false, true}) {
    MockDevice& mock = MockDevice::make({.lazy = lazy});
    mock.lacks_operator = "sqrt";
    mock.lacks = kFloat64;
    const Tensor x = tensor({3.0, 8.0}, mock.device());
    EXPECT_THAT((x + 1).sqrt() * 2, HasValues({4, 6}));
    EXPECT_EQ(mock.stats().fallbacks, 1);
    EXPECT_THAT((x > 5).nonzero(), HasValues({1}));
    EXPECT_EQ(mock.stats().fallbacks, 2);
    EXPECT_THAT((x.to(kFloat64) + 1e-12 - x.to(kFloat64)).mul(1e12).to(kFloat32) + x,
                HasValues({4, 9}, 1e-2));
  }
}

TEST(Fallback, IsRefusedIfTheDeviceSaysSo) {
  MockDevice& mock = MockDevice::make({.cpu_fallback = false});
  mock.lacks_operator = "sqrt";
  const Tensor x = full(2, 4.0, mock.device());
  EXPECT_THAT(refusal([&] { x.sqrt_(); }),
              HasSubstr("cannot run sqrt(float32[2]), and does not fall back"));
  EXPECT_THAT(refusal([&] { x.nonzero(); }), HasSubstr("does not fall back"));
  EXPECT_THAT(x, HasValues({4, 4}));
}

TEST(LazyDevice, GetsOneGraphWhoseSignatureNamesTheState) {
  MockDevice& mock = MockDevice::make({.lazy = true});
  const Tensor cache = zeros({3, 2}).to(mock.device()), w = ones(2).to(mock.device());
  synchronize();
  cache[0].copy_(w * 2);
  const Tensor total = cache.sum();
  EXPECT_THAT(mock.calls, IsEmpty());
  EXPECT_EQ(total.item<int>(), 4);
  ASSERT_EQ(mock.signatures.size(), 1);
  const auto& [inputs, outputs] = mock.signatures[0];
  ASSERT_EQ(outputs.size(), 2);
  EXPECT_EQ(outputs[0].kind, OutputKind::StateMutation);
  EXPECT_EQ(inputs.at(outputs[0].input.value_or(9)).kind, InputKind::Buffer);
  EXPECT_EQ(outputs[1].kind, OutputKind::User);
  EXPECT_EQ(mock.stats().bytes_downloaded, 4);
}

TEST(LazyDevice, TakesChangingNumbersAndPositionsAsInputs) {
  MockDevice& mock = MockDevice::make({.lazy = true});
  const auto run = [&](Device on) {
    const Tensor cache = zeros({12, 2}, on), table = arange(24.0, on).view({12, 2});
    synchronize();
    for (int i = 0; i < 12; ++i) {
      cache[i].add_(table[11 - i], 0.5 * i + 1.5).mul_(i + 0.25);
      cache.select(1, 0)[i].fill_(i);
      synchronize();
    }
    return cache.cpu();
  };
  EXPECT_TRUE(run(mock.device()).equal(run(kCPU)));
  EXPECT_LE(mock.stats().compilations, 4);
}

TEST(DeviceFaults, NameTheDeviceAndChangeNothing) {
  MockDevice& mock = MockDevice::make();
  const Tensor x = tensor({1.0, 2.0}, mock.device());
  const std::string failed =
      "exp_: the device \"" + mock.device().str() + "\" failed to run: exp: ";
  const auto refusal_with = [&](const std::function<Results(const Spec&)>& answer) {
    mock.answer = [&](const Call&, const Spec& spec) { return answer(spec); };
    return refusal([&] { x.exp_(); });
  };
  const auto value = [&](const Spec& spec) { return Results{mock.make_value(spec, nullptr)}; };
  const auto foreign = [](const Spec& spec) {
    return Results{MockDevice::make().make_value(spec, nullptr)};
  };

  EXPECT_THAT(refusal_with([](auto&) -> Results { throw std::runtime_error("on fire"); }),
              HasSubstr(mock.device().str() + "\" failed to run: on fire"));
  EXPECT_THAT(refusal_with([](auto&) -> Results { throw std::bad_alloc(); }),
              HasSubstr(failed + "out of memory"));
  EXPECT_THAT(refusal_with([](auto&) -> Results { throw 1; }), HasSubstr("not a std::exception"));
  EXPECT_EQ(refusal_with([&](auto&) {
              return value({{3}, kFloat32});
            }),
            failed + "expected a float32[2], got a float32[3]");
  EXPECT_EQ(refusal_with([&](auto&) {
              return value({{2}, kInt32});
            }),
            failed + "expected a float32[2], got a int32[2]");
  EXPECT_EQ(refusal_with([](auto&) { return Results{ones(2)}; }),
            failed + "expected a result on that device, got one on \"cpu\"");
  EXPECT_THAT(refusal_with(foreign), HasSubstr("expected a result on that device"));
  EXPECT_EQ(refusal_with([](auto&) { return Results(); }), failed + "expected 1 results, got 0");
  EXPECT_THAT(refusal_with([&](auto&) { return Results{x + 1}; }),
              HasSubstr("cannot use tensors on its own device"));
  EXPECT_THAT(x, HasValues({1, 2}));
  EXPECT_EQ(x._version(), 0);

  mock.answer = [&](const Call&, const Spec& spec) { return value(spec); };
  const Tensor out = ones(1, mock.device());
  mock.before_transfer = [] { throw std::bad_alloc(); };
  EXPECT_THAT(refusal([&] { add_out(out, x, x); }), HasSubstr("failed to download"));
  EXPECT_EQ(out.sizes(), Dims{1});
  EXPECT_THAT(refusal([&] { x.copy_(zeros(2)); }), HasSubstr("failed to upload: out of memory"));
  EXPECT_THAT(refusal([&] { x.cpu(); }), HasSubstr("failed to download"));
  mock.before_transfer = nullptr;
  EXPECT_THAT(x, HasValues({1, 2}));
}

TEST(DeviceFaults, ABadIndexGetsTheMessageOfTheCpu) {
  const auto attempt = [](Device on) {
    const Tensor x = zeros(3, on);
    const std::string message = refusal([&] { x.index_add_(0, tensor({0, 3}, on), ones(2, on)); });
    EXPECT_THAT(x, HasValues({0, 0, 0}));
    return message;
  };
  EXPECT_EQ(attempt(reference::device()), attempt(kCPU));
}

TEST(DeviceFaults, TheCpuFinishesALazyDevicesCalls) {
  MockDevice& mock = MockDevice::make({.lazy = true});
  const Tensor x = tensor({1.0, 2.0}, mock.device());
  synchronize();
  const Tensor y = x.add_(1) * 2;
  mock.answer = [](const Call&, const Spec&) -> Results { throw std::runtime_error("on fire"); };
  mock.before_transfer = [] { throw std::runtime_error("unplugged"); };
  EXPECT_THAT(refusal(synchronize), HasSubstr("unplugged"));
  mock.before_transfer = nullptr;
  EXPECT_THAT(refusal(synchronize), HasSubstr("on fire"));
  mock.answer = nullptr;
  EXPECT_THAT(x + y, HasValues({6, 9}));
}

TEST(DeviceFaults, ALazyDeviceDropsOnlyWhatNeedsARefusedCall) {
  const Device device = MockDevice::make({.lazy = true}).device();
  const Tensor x = zeros(2, device), steps = zeros({}, device);
  x.add_(1);
  const Tensor picked = x.index_select(0, tensor({0, 2}, device));
  x.add_(picked);
  steps.add_(1);
  EXPECT_THAT(refusal([&] { steps.item<int>(); }), HasSubstr("index_select"));
  EXPECT_THAT(x, HasValues({1, 1}));
  EXPECT_THAT(steps, HasValues({1}));
  EXPECT_THAT(refusal([&] { picked + 1; }), HasSubstr("this tensor has no elements"));
}

}  // namespace
}  // namespace limpid::test
