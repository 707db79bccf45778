// What compile does with weights and images, which a program can tell only by its memory.
#include <limpid/graph/compile.h>
#include "kernels/every_level.h"
#include "support/matchers.h"

#include <limits>
#include <thread>

namespace limpid::test {
namespace {

// Small integers, whose sums are exact in any order.
Tensor integers(const Dims& sizes) { return randint(-3, 4, sizes).to(kFloat32); }

int64_t bytes_allocated_by(const std::function<void()>& body) {
  const int64_t before = bytes_allocated();
  body();
  return bytes_allocated() - before;
}

struct PackedWeight : ::testing::Test {
  Tensor x = integers({14, 520}), weight = integers({200, 520});
  const std::function<Tensor(const Tensor&)> layer = [&](const Tensor& input) {
    return linear(input, weight);
  };

  auto warm(const CompileOptions& options = {}) {
    auto compiled = compile(layer, options);
    for (int call = 0; call < 3; ++call) compiled(x);
    return compiled;
  }
  template <class Function>
  bool packs_in_two_calls(const Function& compiled) {
    return bytes_allocated_by([&] { compiled(x), compiled(x); }) >= weight.nbytes();
  }
};

TEST_F(PackedWeight, IsMadeOnceAndSharedUntilTheLastProgramGoes) {
  {
    const auto first = compile(layer), second = compile(layer);
    EXPECT_TRUE(packs_in_two_calls(first));
    EXPECT_FALSE(packs_in_two_calls(first));
    EXPECT_FALSE(packs_in_two_calls(second));
  }
  EXPECT_TRUE(packs_in_two_calls(compile(layer)));
}

TEST_F(PackedWeight, IsNotMadeOnRequestOrForAWeightThatKeepsChanging) {
  EXPECT_FALSE(packs_in_two_calls(compile(layer, {.pack_weights = false})));
  const auto compiled = compile(layer);
  EXPECT_FALSE(packs_in_two_calls([&](const Tensor& input) { compiled(input), weight.add_(1); }));
}

TEST_F(PackedWeight, FollowsEveryKindOfWrite) {
  const std::vector<std::function<void()>> writes{
      [&] { weight.add_(1); },
      [&] { weight[3].narrow(0, 0, 4).mul_(-2); },
      [&] { weight.detach().copy_(integers(weight.sizes())); },
      [&] { add_out(weight, weight, ones({520})); },
      [&] { weight.set_(integers(weight.sizes())); },
      [&] {
        const FunctionalizeGuard guard;
        weight[0].add_(1);
      },
      [&] { compile([&] { weight.sub_(2); })(); },
      [&] { compile([&] { weight.neg_(); }, {.frozen = true})(); },
      [&] {
        const ExcludeGuard untracked(Key::Track);
        weight[5].add_(1);
      },
      [&] {
        const ExcludeGuard untracked(Key::Track);
        compile([&] { weight.add_(1); })();
      },
      [&] { std::thread([&] { weight.add_(1); }).join(); }};
  for (const bool frozen : {false, true}) {
    for (const auto& write : writes) {
      const auto compiled = warm({.frozen = frozen});
      write();
      EXPECT_TRUE(equal(compiled(x), layer(x))) << &write - writes.data() << ' ' << frozen;
    }
  }
}

TEST_F(PackedWeight, FollowsAPointerForAsLongAsItLives) {
  const auto recorded = warm(), frozen = warm({.frozen = true});
  auto* elements = weight.data_ptr<float>();
  for (int call = 0; call < 4; ++call) {
    elements[call] += 7;
    EXPECT_TRUE(equal(recorded(x), layer(x)));
    EXPECT_TRUE(equal(frozen(x), layer(x)));
  }
}

TEST_F(PackedWeight, IsNotUsedByAProgramThatWritesTheWeightFirst) {
  const auto reader = warm();
  const auto writer = compile([&](const Tensor& input) { return weight.add_(1), layer(input); });
  for (int call = 0; call < 3; ++call) {
    const Tensor result = writer(x);
    EXPECT_TRUE(equal(result, layer(x)));
    EXPECT_TRUE(equal(reader(x), result) && equal(reader(x), result));
  }
}

TEST_F(PackedWeight, IsKeptForEachOfSeveralWeightsOnOneStorage) {
  const Tensor stack = integers({3, 200, 520});
  const auto compiled = compile([&](const Tensor& each) { return linear(x, each); });
  for (int call = 0; call < 15; ++call) {
    EXPECT_TRUE(equal(compiled(stack[call % 3]), linear(x, stack[call % 3])));
  }
  EXPECT_LT(bytes_allocated_by([&] { compiled(stack[0]), compiled(stack[1]); }), weight.nbytes());
}

using PackedKernels = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, PackedKernels, kernels::available_levels(), kernels::level_name);

TEST_P(PackedKernels, ProductsHaveEagerModesBits) {
  for (const Dims& sizes : {Dims{13, 1030, 70}, Dims{100, 33, 1100}, Dims{7, 130, 130}}) {
    const Tensor x = randn({2, sizes[0], sizes[1]}), weight = randn({sizes[2], sizes[1]});
    const Tensor bias = randn({sizes[2]}), other = weight.t().contiguous();
    const auto layers = [&] { return linear(x, weight, bias).relu() + matmul(x, other) * bias; };
    const auto compiled = compile(layers);
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(equal(compiled(), layers())) << call;
  }
}

TEST_P(PackedKernels, AWeightsGradientMayBeFusedWithItsUpdate) {
  const Tensor x = randn({4, 70}), start = randn({90, 70}), rate = full({}, 0.25, kFloat64);
  const auto step = [&](const Tensor& weight, const Tensor& velocity) {
    const Tensor leaf = weight.detach().requires_grad_();
    linear(x, leaf).square().mean().backward();
    weight.addcmul_(velocity.mul_(0.9).add_(leaf.grad()), rate, -1);
    return leaf.grad();
  };
  const Tensor eager = start.clone(), fused = start.clone();
  const Tensor eager_velocity = ones_like(start), fused_velocity = ones_like(start);
  const auto compiled = compile(step);
  for (int call = 0; call < 3; ++call) {
    EXPECT_TRUE(equal(compiled(fused, fused_velocity), step(eager, eager_velocity)));
    EXPECT_TRUE(equal(fused, eager) && equal(fused_velocity, eager_velocity));
  }
}

TEST_P(PackedKernels, ConvolutionsOfEveryShapeAgreeWithEagerMode) {
  struct Shape {
    int64_t in, out;
    Dims taps, stride, padding, dilation;
    int64_t groups;
  };
  for (const Shape& s : std::vector<Shape>{{3, 20, {7, 7}, 2, 3, 1, 1},
                                           {16, 80, {3, 3}, 1, 1, 1, 1},
                                           {32, 16, {3, 3}, 1, {0, 3}, 1, 1},
                                           {17, 19, {3, 3}, 1, 1, 1, 1},
                                           {70, 16, {3, 3}, 2, 1, 1, 1},
                                           {20, 70, {1, 1}, 1, 0, 1, 1},
                                           {20, 16, {1, 1}, 2, 1, 1, 1},
                                           {5, 16, {2, 4}, {1, 2}, 2, {3, 2}, 1},
                                           {2, 16, {1, 15}, 1, {0, 8}, 1, 1},
                                           {37, 37, {3, 5}, {2, 1}, 2, {1, 2}, 37},
                                           {16, 32, {3, 3}, 1, 1, 1, 4}}) {
    const Tensor x = integers({3, s.in, 11, 13}), bias = integers({s.out});
    const Tensor weight = integers({s.out, s.in / s.groups, s.taps[0], s.taps[1]});
    const Tensor last = integers({16, s.out, 1, 1});
    const auto layers = [&] {
      const Tensor y = conv2d(x, weight, bias, s.stride, s.padding, s.dilation, s.groups);
      return conv2d((y * bias.view({-1, 1, 1})).relu(), last);
    };
    const auto compiled = compile(layers);
    EXPECT_TRUE(equal(compiled(), layers())) << weight.sizes();
    weight.neg_();
    EXPECT_TRUE(equal(compiled(), layers())) << weight.sizes();
  }
}

TEST_P(PackedKernels, AConvolutionsLastBlockMayHaveOnePixel) {
  const Tensor x = integers({1, 64, 17, 113}), weight = integers({16, 64, 1, 9});
  const auto layers = [&] { return conv2d(x, weight, {}, 1, {0, 4}).sum(1); };
  EXPECT_TRUE(equal(compile(layers)(), layers()));
}

TEST_P(PackedKernels, InfinityAndNanReachOnlyTheirWindows) {
  const Tensor x = integers({1, 16, 9, 9}), weight = ones({16, 16, 3, 3});
  x[0][2][4][4].fill_(std::numeric_limits<double>::infinity());
  x[0][5][0][8].fill_(std::numeric_limits<double>::quiet_NaN());
  const auto layers = [&] { return conv2d(conv2d(x, weight, {}, 1, 1) + 1, weight); };
  EXPECT_TRUE(allclose(compile(layers)(), layers(), 0, 0, /*equal_nan=*/true));
}

TEST(DelayedProducts, MayWaitForTheSameOperator) {
  const Tensor a = integers({40, 2}), b = integers({2, 50}), c = integers({2, 50});
  const auto sum = [&] { return matmul(a, b) + matmul(a, c); };
  EXPECT_TRUE(equal(compile(sum)(), sum()));
}

TEST(ChannelsLast, ANetworkGivesEagerModesValuesAndStrides) {
  const Tensor x = randn({2, 3, 20, 18}), stem = randn({32, 3, 3, 3}) / 5;
  const Tensor inner = randn({32, 32, 3, 3}) / 17, wide = randn({16, 64, 1, 1}) / 8;
  const Tensor scale = randn({32}), mean = randn({32}), variance = rand({32}) + 0.5;
  const auto normalize = [&](const Tensor& y) {
    return batch_norm(y, scale, mean, mean, variance, false, 0.1, 1e-5, false);
  };
  const auto train = [&](const Tensor& y) {
    return batch_norm(y, scale, mean, {}, {}, true, 0.1, 1e-5, false);
  };
  const auto network = [&](const Tensor& images) {
    const Tensor a = max_pool2d(normalize(conv2d(images, stem, {}, 1, 1)).relu_(), 3, 2, 1);
    const Tensor b = normalize(conv2d(a, inner, {}, 1, 1)).add_(a).relu_();
    const Tensor gated = b * b.mean({2, 3}, true).sigmoid();
    const Tensor c = conv2d(cat({gated, avg_pool2d(silu(train(a)), 3, 1, 1)}, 1), wide);
    return std::vector{c, adaptive_avg_pool2d(b, {2, 2}), conv2d(b, inner).flatten(1), a > 0};
  };
  for (const bool frozen : {false, true}) {
    for (const Tensor& images : {x, x.permute({0, 2, 3, 1}).contiguous().permute({0, 3, 1, 2})}) {
      const auto got = compile(network, {.frozen = frozen})(images), expected = network(images);
      for (std::size_t i = 0; i < got.size(); ++i) {
        EXPECT_EQ(got[i].strides(), expected[i].strides()) << i;
        EXPECT_TRUE(allclose(got[i].to(kFloat32), expected[i].to(kFloat32), 1e-5, 1e-5)) << i;
      }
    }
  }
}

}  // namespace
}  // namespace limpid::test
