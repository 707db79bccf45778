// Reductions, softmax, sorting, normalisations and losses: against plain loops in double at sizes
// that reach vector bodies, tails, pieces and threads, and on the values that need care.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "kernels/every_level.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Reductions = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Reductions, kernels::available_levels(), kernels::level_name);

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

using Line = std::vector<double>;

// Sizes [outer, length, inner], which the tests reduce along the middle.
const std::vector<Dims>& shapes() {
  static const std::vector<Dims> all{{1, 1, 1},     {3, 5, 1},   {2, 16, 1},   {5, 83, 1},
                                     {2, 9001, 1},  {2, 7, 3},   {3, 130, 37}, {1, 3, 2100},
                                     {1, 17000, 2}, {600, 3, 1}, {33, 17, 1},  {70, 64, 1},
                                     {9, 65, 1},    {40, 9, 5},  {2, 300, 70}};
  return all;
}

Tensor noise(const Dims& sizes, DType dtype = kFloat32) {
  manual_seed(sizes.size() + sizes.back());
  return (randn(sizes) * 3).to(dtype);
}

Tensor floats(const Line& values) { return tensor(values).to(kFloat32); }

// `function` of each line along dimension 1 of three, in float64.
Tensor by_lines(const Tensor& x, const std::function<Line(Line)>& function) {
  const Line all = x.transpose(1, 2).to_vector<double>();
  Line results;
  for (auto line = all.begin(); line != all.end(); line += x.size(1)) {
    const Line result = function({line, line + x.size(1)});
    results.insert(results.end(), result.begin(), result.end());
  }
  return tensor(results, kFloat64).view({x.size(0), x.size(2), -1}).transpose(1, 2);
}

double total(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }
double average(const Line& line) { return total(line) / static_cast<double>(line.size()); }

Line mapped(Line line, const std::function<double(double)>& function) {
  std::transform(line.begin(), line.end(), line.begin(), function);
  return line;
}

double variance(const Line& line) {
  return average(
      mapped(line, [mean = average(line)](double x) { return (x - mean) * (x - mean); }));
}

double log_total_exp(const Line& line) {
  return std::log(total(mapped(line, [](double x) { return std::exp(x); })));
}

Line sorting_order(const Line& line) {
  std::vector<std::size_t> order(line.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return line[a] < line[b]; });
  return {order.begin(), order.end()};
}

// The largest error as a share of the largest wanted value, or of 1.
double error(const Tensor& got, const Tensor& wanted) {
  if (got.sizes() != wanted.sizes()) return kInf;
  const Line a = got.to_vector<double>(), b = wanted.to_vector<double>();
  double worst = 0, scale = 1;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isnan(a[i] - b[i])) return kInf;
    worst = std::max(worst, std::abs(a[i] - b[i]));
    scale = std::max(scale, std::abs(b[i]));
  }
  return worst / scale;
}

double tolerance(DType dtype) {
  return dtype == kFloat64 ? 1e-12 : dtype == kFloat32 ? 2e-6 : 1e-3;
}

TEST_P(Reductions, FoldsAgreeWithPlainLoops) {
  for (const DType dtype : {kFloat32, kFloat64, kFloat16, kInt32, kUInt8}) {
    for (const Dims& sizes : shapes()) {
      SCOPED_TRACE(testing::Message() << dtype << sizes);
      const Tensor x = noise(sizes, dtype);
      const Tensor wanted = by_lines(x, [](Line line) -> Line {
        const auto high = std::max_element(line.begin(), line.end());
        const auto low = std::min_element(line.begin(), line.end());
        return {total(line), *high, *low, static_cast<double>(high - line.begin()),
                static_cast<double>(low - line.begin())};
      });
      EXPECT_LE(error(x.sum(1), wanted.select(1, 0)), is_floating(dtype) ? tolerance(dtype) : 0);
      EXPECT_EQ(error(x.amax(1), wanted.select(1, 1)), 0);
      EXPECT_EQ(error(x.amin(1), wanted.select(1, 2)), 0);
      EXPECT_EQ(error(x.argmax(1), wanted.select(1, 3)), 0);
      EXPECT_EQ(error(x.argmin(1), wanted.select(1, 4)), 0);
    }
  }
}

TEST_P(Reductions, FunctionsOfALineAgreeWithPlainLoops) {
  for (const DType dtype : {kFloat32, kFloat64, kFloat16}) {
    for (const Dims& sizes : shapes()) {
      SCOPED_TRACE(testing::Message() << dtype << sizes);
      const Tensor x = noise(sizes, dtype);
      const Tensor wanted = by_lines(x, [](const Line& line) -> Line {
        return {average(line), variance(line), log_total_exp(line)};
      });
      const Tensor logs = x.to(kFloat64) - wanted.narrow(1, 2, 1);
      const Tensor sums = by_lines(x, [](Line line) {
        std::partial_sum(line.begin(), line.end(), line.begin());
        return line;
      });
      EXPECT_LE(error(x.mean(1), wanted.select(1, 0)), tolerance(dtype));
      EXPECT_LE(error(x.var(1, 0), wanted.select(1, 1)), tolerance(dtype));
      EXPECT_LE(error(x.logsumexp(1), wanted.select(1, 2)), tolerance(dtype));
      EXPECT_LE(error(x.log_softmax(1), logs), tolerance(dtype));
      EXPECT_LE(error(x.softmax(1), logs.exp()), tolerance(dtype));
      EXPECT_LE(error(x.cumsum(1), sums), tolerance(dtype));
    }
  }
}

// The result and the gradients of the inputs, as one float64 list.
Tensor with_gradients(std::vector<Tensor> inputs, DType dtype,
                      const std::function<Tensor(const std::vector<Tensor>&)>& function) {
  for (Tensor& input : inputs) input = input.to(dtype, false, true).requires_grad_();
  const Tensor result = function(inputs);
  result.backward(noise(result.numel()).view(result.sizes()).flip(0).to(dtype));
  std::vector<Tensor> parts{result.detach().flatten()};
  for (const Tensor& input : inputs) parts.push_back(input.grad().flatten());
  return cat(parts).to(kFloat64);
}

Tensor standardized(const Tensor& x, const Dims& dims, bool center) {
  const Tensor deviation = center ? x - x.mean(dims, true) : x;
  return deviation * (deviation.square().mean(dims, true) + 1e-5).rsqrt();
}

TEST_P(Reductions, FusedOperatorsAndTheirGradientsAgreeWithTheirFormulas) {
  for (const Dims& sizes : {Dims{4, 3, 5}, Dims{70, 6, 1}, Dims{9, 11, 83}, Dims{2, 2, 4500},
                            Dims{700, 3, 3}, Dims{3, 40, 20}}) {
    const int64_t channels = sizes[1], width = sizes[2];
    const Tensor x = noise(sizes) + 2, weight = noise(width), gain = noise(channels);
    const auto expect_agreement = [&](const char* name, const std::vector<Tensor>& inputs,
                                      const auto& fused, const auto& formula) {
      const Tensor wanted = with_gradients(inputs, kFloat64, formula);
      EXPECT_LE(error(with_gradients(inputs, kFloat32, fused), wanted), 1e-5) << name << sizes;
      EXPECT_LE(error(with_gradients(inputs, kFloat64, fused), wanted), 1e-11) << name << sizes;
    };
    expect_agreement(
        "layer_norm", {x, weight, weight.flip(0)},
        [&](auto& in) { return layer_norm(in[0], width, in[1], in[2]); },
        [](auto& in) { return standardized(in[0], 2, true) * in[1] + in[2]; });
    expect_agreement(
        "rms_norm", {x},
        [&](auto& in) {
          return rms_norm(in[0], {channels, width}, {}, 1e-5);
        },
        [](auto& in) {
          return standardized(in[0], {1, 2}, false);
        });
    expect_agreement(
        "batch_norm", {x, gain, gain.flip(0)},
        [](auto& in) { return batch_norm(in[0], in[1], in[2], {}, {}, true, 0.1, 1e-5); },
        [](auto& in) {
          return standardized(in[0], {0, 2}, true) * in[1].unsqueeze(1) + in[2].unsqueeze(1);
        });
    expect_agreement(
        "softmax", {x}, [](auto& in) { return in[0].softmax(1) + in[0].log_softmax(2); },
        [](auto& in) {
          const Tensor powers = in[0].exp();
          return powers / powers.sum(1, true) + in[0] - powers.sum(2, true).log();
        });
  }
}

TEST_P(Reductions, BitsDependNeitherOnThreadsNorOnStrides) {
  const auto results = [](const Tensor& in) {
    const Tensor leaf = in.detach().requires_grad_(), gain = ones(in.size(2)).requires_grad_();
    layer_norm(leaf, in.size(2), gain).backward(in);
    std::vector<Tensor> all{
        in.sum(),    in.sum({0, 2}), in.sum({1, 2}),
        in.norm(),   in.var({0, 2}), layer_norm(in, in.size(2)),
        leaf.grad(), gain.grad(),    batch_norm(in, {}, {}, {}, {}, true, 0.1, 1e-5)};
    for (int64_t dim = 0; dim < 3; ++dim) {
      all.insert(all.end(), {in.sum(dim), in.softmax(dim), in.logsumexp(dim), in.cumsum(dim)});
    }
    return all;
  };
  const int threads = get_num_threads();
  for (const Dims& sizes : {Dims{20, 150, 131}, Dims{3, 2500, 19}}) {
    const Tensor x = noise(sizes), wide = empty({sizes[0], sizes[1], 2 * sizes[2]});
    set_num_threads(1);
    const std::vector<Tensor> wanted = results(x);
    set_num_threads(3);
    for (const Tensor& in : {x, x.permute({2, 0, 1}).contiguous().permute({1, 2, 0}),
                             x.transpose(1, 2).contiguous().transpose(1, 2),
                             wide.slice(2, 0, wide.size(2), 2).copy_(x),
                             empty_like(wide).narrow(2, 3, sizes[2]).copy_(x)}) {
      const std::vector<Tensor> got = results(in);
      for (std::size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(equal(got[i], wanted[i])) << "result " << i << " with strides " << in.strides();
      }
    }
  }
  set_num_threads(threads);
}

// Lines that are taken whole, by quarters and in pieces, along the rows and across them.
const Dims kMatrices[]{{13, 300}, {17, 271}, {40, 300}, {64, 257}, {70, 260}, {3, 4500}, {9, 7}};

TEST_P(Reductions, NarrowFloatsAreReadAsIfTheyWereWidenedFirst) {
  for (const Dims& sizes : kMatrices) {
    for (const int64_t dim : {0, 1}) {
      SCOPED_TRACE(testing::Message() << sizes << " along " << dim);
      const Tensor x = noise(sizes), factors = x / 100 + 1;
      for (const DType dtype : {kFloat16, kBFloat16}) {
        const Tensor transposed = x.to(dtype).to(kFloat32).t().contiguous();
        EXPECT_TRUE(equal(x.to(dtype).sum(dim, false, kFloat32), transposed.sum(1 - dim)));
      }
      EXPECT_TRUE(equal(factors.prod(dim), factors.to(kFloat64).prod(dim).to(kFloat32)));
      EXPECT_TRUE(equal(x.to(kInt64).sum(dim), x.to(kInt64).cumsum(dim).select(dim, -1)));
    }
  }
}

TEST_P(Reductions, NansumSkipsTheNansThatItIsGivenAndNoOthers) {
  for (const Dims& sizes : kMatrices) {
    const Tensor x = noise(sizes), is_missing = x > 2;
    for (const Dims& dims : {Dims{0}, Dims{1}, Dims{0, 1}}) {
      EXPECT_TRUE(equal(x.masked_fill(is_missing, kNan).nansum(dims),
                        x.masked_fill(is_missing, 0).sum(dims)))
          << sizes << dims;
    }
    x[0][0] = kInf;
    x[0][1] = -kInf;
    x[1][0] = -kInf;
    EXPECT_THAT(stack({x.nansum({0})[0], x.nansum({1})[0], x[0].repeat(9).nansum()}),
                HasValues({kNan, kNan, kNan}));
  }
}

TEST_P(Reductions, RowHasTheSameBitsAloneAsInABatch) {
  const auto results = [](const Tensor& in) {
    return cat({in.sum(1, true), in.var(1, 0, true), in.softmax(1), layer_norm(in, in.size(1))}, 1);
  };
  for (const int64_t width : {5, 37, 60, 3000}) {
    const Tensor x = noise({20, width});
    EXPECT_TRUE(equal(results(x.narrow(0, 3, 1)), results(x).narrow(0, 3, 1))) << width;
  }
}

TEST_P(Reductions, AnyDimensionsOfAChannelsLastImageFoldToTheSameBits) {
  for (const Dims& sizes : {Dims{2, 3, 50, 47}, Dims{3, 70, 7, 7}, Dims{5, 17, 3, 2}}) {
    const Tensor x = noise(sizes), last = x.movedim(1, -1).contiguous().movedim(-1, 1);
    for (int chosen = 1; chosen < 16; ++chosen) {
      Dims dims;
      Tensor wanted = x.to(kFloat64);
      for (int64_t d = 0; d < 4; ++d) {
        if ((chosen >> d & 1) == 0) continue;
        dims.push_back(d);
        wanted = wanted.cumsum(d).narrow(d, -1, 1);
      }
      SCOPED_TRACE(testing::Message() << sizes << dims);
      EXPECT_LE(error(x.sum(dims, true), wanted), 2e-5);
      EXPECT_TRUE(equal(last.sum(dims), x.sum(dims)));
      EXPECT_TRUE(equal(last.to(kBFloat16).sum(dims), x.to(kBFloat16).sum(dims)));
      EXPECT_TRUE(equal(last.amin(dims), x.amin(dims)));
      EXPECT_TRUE(equal(last.norm(2, dims), x.square().sum(dims).sqrt()));
    }
  }
}

TEST_P(Reductions, RunningProductsAndExtremesAgreeWithPlainLoops) {
  for (const Dims& sizes : {Dims{2, 83, 1}, Dims{33, 17, 1}, Dims{2, 70, 37}}) {
    const Tensor x = noise(sizes).round(), factors = x / 64 + 1;
    const Tensor products = by_lines(factors, [](Line line) {
      std::partial_sum(line.begin(), line.end(), line.begin(), std::multiplies<>());
      return line;
    });
    const Tensor leaders = by_lines(x, [](const Line& line) {
      Line indexes{0};
      for (std::size_t i = 1; i < line.size(); ++i) {
        indexes.push_back(line[i] >= line[static_cast<std::size_t>(indexes.back())]
                              ? static_cast<double>(i)
                              : indexes.back());
      }
      return indexes;
    });
    EXPECT_LE(error(factors.cumprod(1), products), tolerance(kFloat32));
    EXPECT_LE(error(factors.prod(1), products.select(1, -1)), tolerance(kFloat32));
    EXPECT_EQ(error(std::get<1>(x.cummax(1)), leaders), 0);
    EXPECT_EQ(error(std::get<1>((-x).to(kInt32).cummin(1)), leaders), 0);
  }
}

TEST_P(Reductions, ShortLinesSurviveExtremeValuesAsLongOnesDo) {
  for (const double scale : {1e-30, 1.0, 1e30}) {
    const Tensor x = (floats({1002, 1000, 1002, 1000}) * scale).expand({20, 4});
    EXPECT_LE(error(x.std(1, 0) / scale, ones({20})), 1e-4) << scale;
    EXPECT_LE(error(layer_norm(x, 4, {}, {}, 0)[19], floats({1, -1, 1, -1})), 1e-4) << scale;
    EXPECT_LE(error(batch_norm(x.t(), {}, {}, {}, {}, true, 0, 0).t()[19], floats({1, -1, 1, -1})),
              1e-4)
        << scale;
  }
  const Tensor special = floats({-kInf, -kInf, 0, -kInf, kInf, 0, 0, kNan}).view({4, 2});
  const Tensor many = special.repeat({5, 1});
  EXPECT_THAT(many.logsumexp(1).slice(0, 16), HasValues({-kInf, 0, kInf, kNan}));
  EXPECT_THAT(many.softmax(1).slice(0, 16), HasValues({kNan, kNan, 1, 0, kNan, kNan, kNan, kNan}));
  EXPECT_THAT(many.argmax(1).slice(0, 16), HasValues({0, 0, 0, 1}));
  EXPECT_THAT(many.var(1).slice(0, 16), HasValues({kNan, kNan, kNan, kNan}));
  // The lanes that have no line add nothing to a parameter's gradient, even with no epsilon.
  const Tensor gain = ones({2}).requires_grad_();
  layer_norm(floats({1, 3}).expand({9, 2}), 2, gain, {}, 0).sum().backward();
  EXPECT_THAT(gain.grad(), HasValues({-9, 9}));
}

TEST_P(Reductions, SumOfAHundredMillionEqualFloatsKeepsItsDigits) {
  for (const float value : {0.1F, 1.0F, 0.7F}) {
    EXPECT_NEAR(full({1}, value).expand(100'000'000).sum().item<double>() / value, 1e8, 1e2);
  }
  EXPECT_THAT(full({1, 2}, 0.1).expand({10'000'000, 2}).mean(0), HasValues({0.1, 0.1}, 1e-7));
}

TEST_P(Reductions, VarianceSurvivesALargeMean) {
  EXPECT_THAT((arange(9999).remainder(3).to(kFloat32) + 1e7).var(0, 0), HasValues({2.0 / 3}, 1e-6));
  EXPECT_THAT(full({777}, 0.1).var(), HasValues({0}));
}

TEST_P(Reductions, SoftmaxAndLogsumexpTakeLargeAndInfiniteInputs) {
  const Tensor x =
      floats({1e30, 1e30, -1e30, -1e30, 0, -kInf, -kInf, -kInf, kInf, 0, kNan, kInf}).view({6, 2});
  const double half = std::log(0.5);
  EXPECT_THAT(x.softmax(1),
              HasValues({0.5, 0.5, 0.5, 0.5, 1, 0, kNan, kNan, kNan, kNan, kNan, kNan}));
  EXPECT_THAT(
      x.log_softmax(1),
      HasValues({half, half, half, half, 0, -kInf, kNan, kNan, kNan, kNan, kNan, kNan}, 1e-7));
  EXPECT_THAT(x.logsumexp(1), HasValues({1e30F, -1e30F, 0, -kInf, kInf, kNan}));
  EXPECT_THAT(zeros({2, 0}).logsumexp(1), HasValues({-kInf, -kInf}));
}

TEST_P(Reductions, FirstNanIsTheExtremeWhereverItLies) {
  for (const double at : {0, 15, 16, 70, 98}) {
    const Tensor x = noise({100}), columns = x.unsqueeze(1).expand({100, 2});
    x[static_cast<int64_t>(at)] = kNan;
    x[99] = kNan;
    EXPECT_THAT(stack({x.max(), x.min()}), HasValues({kNan, kNan}));
    EXPECT_THAT(stack({x.argmax(), x.argmin()}), HasValues({at, at}));
    EXPECT_THAT(columns.amin(0), HasValues({kNan, kNan}));
    EXPECT_THAT(columns.argmax(0), HasValues({at, at}));
  }
}

TEST(Reduction, DimensionsThatAreNotAdjacentFoldTogether) {
  const Tensor x = arange(24).view({2, 3, 1, 2, 2});
  EXPECT_THAT(x.sum({0, 3}), HasValues({28, 32, 44, 48, 60, 64}));
  EXPECT_THAT(x.amax({4, 1}), HasValues({9, 11, 21, 23}));
  EXPECT_THAT(x.to(kFloat32).var({0, 4}, 0), HasValues({36.25, 36.25, 36.25, 36.25, 36.25, 36.25}));
}

TEST(Reduction, NoElementsGiveTheIdentity) {
  const Tensor x = zeros({2, 0});
  EXPECT_THAT(x.sum(1), HasValues({0, 0}));
  EXPECT_THAT(x.mean(1), HasValues({kNan, kNan}));
  EXPECT_THAT(x.var(1), HasValues({kNan, kNan}));
  EXPECT_THAT(stack({x.any(), x.all()}), HasValues({0, 1}));
  EXPECT_THAT(x.amax(0), HasValues({}));
}

TEST(Reduction, ElementsAreConvertedBeforeTheyAreAdded) {
  EXPECT_THAT(floats({0.9, 0.9}).sum(kInt64), HasValues({0}));
  EXPECT_THAT(floats({1, -1}).sum(kBool), HasValues({1}));
  EXPECT_THAT(full({3}, 200, kUInt8).sum(), HasValues({600}));
  EXPECT_THAT(full({4096}, 60000, kFloat16).mean(), HasValues({60000}));
  EXPECT_EQ((arange(3) + (INT64_MAX - 2)).max().item<int64_t>(), INT64_MAX);
}

TEST(Sort, IsStableAndTopkIsItsBeginning) {
  for (const Dims& sizes : shapes()) {
    const Tensor x = noise(sizes).round(), order = by_lines(x, sorting_order);
    EXPECT_EQ(error(x.argsort(1), order), 0) << sizes;
    EXPECT_EQ(error((-x).to(kInt64).argsort(1, true), order), 0) << sizes;
    const int64_t k = std::min<int64_t>(sizes[1], 7);
    EXPECT_EQ(error(std::get<1>(x.topk(k, 1, false)), order.narrow(1, 0, k)), 0) << sizes;
  }
}

TEST(Sort, PutsNanAboveInfinityAndTakesTheZerosAsEqual) {
  const Tensor x = floats({kNan, 0.0, kInf, -0.0, -kNan, -kInf});
  EXPECT_THAT(x.argsort(), HasValues({5, 1, 3, 2, 0, 4}));
  EXPECT_THAT(std::get<0>(x.topk(3)), HasValues({kNan, kNan, kInf}));
}

TEST(Compare, EqualAndAllcloseKnowInfinityAndNan) {
  const Tensor x = floats({1, kInf}), with_nan = floats({1, kNan});
  EXPECT_TRUE(equal(x, x.to(kFloat64)));
  EXPECT_FALSE(equal(x, x.view({1, 2})));
  EXPECT_FALSE(equal(with_nan, with_nan));
  EXPECT_TRUE(allclose(x, x + 1e-6));
  EXPECT_FALSE(allclose(x, x + 1e-4));
  EXPECT_FALSE(allclose(floats({1, 2}), x));
  EXPECT_FALSE(allclose(with_nan, with_nan));
  EXPECT_TRUE(allclose(with_nan, with_nan, 0, 0, true));
}

TEST(BatchNorm, MovesRunningStatisticsOfAnyStridesInTrainingOnly) {
  const Tensor x = floats({1, 10, 3, 30}).view({2, 2}), both = ones({2, 2});
  const Tensor mean = both.select(1, 0), variance = both.select(1, 1);
  EXPECT_THAT(batch_norm(x, {}, {}, mean, variance, false, 0.5, 3), HasValues({0, 4.5, 1, 14.5}));
  EXPECT_THAT(batch_norm(x, {}, {}, mean, variance, true, 0.5, 0), HasValues({-1, -1, 1, 1}, 1e-7));
  EXPECT_THAT(both, HasValues({1.5, 1.5, 10.5, 100.5}));
}

TEST(NllLoss, WeighsItsTargetsAndPassesOverTheIgnored) {
  const Tensor scores = -arange(6).to(kFloat32).view({3, 2}), target = tensor({1, -100, 0}, kInt64);
  const Tensor weight = floats({1, 3});
  EXPECT_THAT(nll_loss(scores, target, weight, Reduction::None), HasValues({3, 0, 4}));
  EXPECT_THAT(nll_loss(scores, target, weight, Reduction::Sum), HasValues({7}));
  EXPECT_THAT(nll_loss(scores, target, weight), HasValues({1.75}));
  EXPECT_THAT(nll_loss(scores, full({3}, -100, kInt64)), HasValues({kNan}));
  EXPECT_THAT(nll_loss(scores[2], ones({1}, kInt64)), HasValues({5}));
}

TEST(Reduction, RefusalsSayWhatWasExpected) {
  const Tensor x = ones({2, 3}), whole = ones({2}, kInt64), none = zeros({2, 0});
  // clang-format off
  EXPECT_EQ(refusal([&] { x.sum({1, -1}); }),
            "sum.dim_IntList: expected each dimension at most once, got [1, -1]");
  EXPECT_EQ(refusal([&] { x.softmax(2); }),
            "softmax.int: expected a dimension from -2 to 1, got 2");
  EXPECT_EQ(refusal([&] { whole.mean(); }),
            "mean: expected a floating-point dtype, got int64; pass one, such as kFloat32");
  EXPECT_EQ(refusal([&] { none.max(); }),
            "max: expected an element to choose, got an empty dimension among sizes [2, 0]");
  EXPECT_EQ(refusal([&] { x.topk(4); }), "topk: expected k from 0 to 3, got 4");
  EXPECT_EQ(refusal([&] { layer_norm(x, 2); }),
            "layer_norm: expected an input whose sizes end in [2], got [2, 3]");
  EXPECT_EQ(refusal([&] { batch_norm(x, x[0], x.t()[0], {}, {}, true, 0.1, 0); }),
            "batch_norm: expected a bias of sizes [3] for an input of sizes [2, 3], got [2]");
  EXPECT_EQ(refusal([&] { batch_norm(x, {}, {}, {}, {}, false, 0.1, 0); }),
            "batch_norm: expected a running_mean and a running_var outside training, got none");
  EXPECT_EQ(refusal([&] { cross_entropy_loss(x, whole * 3); }),
            "cross_entropy_loss: expected a class from 0 to 2 or the ignore_index -100, got a "
            "target of 3");
  EXPECT_EQ(refusal([&] { nll_loss(x.t(), whole); }),
            "nll_loss: expected a target of sizes [3] for scores of sizes [3, 2], got [2]");
  EXPECT_EQ(refusal([&] { mse_loss(x, x, 3); }),
            "mse_loss: expected a reduction of 0 (None), 1 (Mean) or 2 (Sum), got 3");
  // clang-format on
}

}  // namespace
}  // namespace limpid::test
