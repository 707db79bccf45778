#include "kernels/creation/random_bits.h"

#include "kernels/every_level.h"
#include "support/matchers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <thread>

namespace limpid::test {
namespace {

using kernels::RandomBits;
using testing::UnorderedElementsAre;

constexpr int64_t kMany = 100000;

// Kolmogorov and Smirnov's statistic. A true sample exceeds 1.95 once in a thousand times.
double distance(const Tensor& sample, double (*cumulative)(double)) {
  std::vector<double> sorted = sample.to_vector<double>();
  std::sort(sorted.begin(), sorted.end());
  const auto count = static_cast<double>(sorted.size());
  double largest = 0, below = 0.5;
  for (const double x : sorted)
    largest = std::max(largest, std::abs(cumulative(x) - below++ / count));
  return largest * std::sqrt(count);
}

double uniform(double x) { return x; }
double gaussian(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

// Expects each number to be as frequent as its chance says, to within four standard deviations.
void expect_chances(const Tensor& sample, const std::map<int64_t, double>& chances) {
  std::map<int64_t, double> counts;
  for (const int64_t number : sample.to_vector<int64_t>()) ++counts[number];
  ASSERT_EQ(counts.size(), chances.size());
  const auto total = static_cast<double>(sample.numel());
  for (const auto& [number, p] : chances) {
    EXPECT_NEAR(counts[number], total * p, 4 * std::sqrt(total * p * (1 - p))) << number;
  }
}

// One of each kind of draw from a seed, and the state that they leave.
std::vector<double> all_draws(int64_t count) {
  manual_seed(7);
  const Tensor grid = zeros({2, count});
  grid[0].uniform_(-1, 1);
  grid.select(1, 0).normal_(3, 2);
  grid[1].slice(0, 1).bernoulli_(0.3);
  return cat({grid.flatten(), randn(count, kFloat64), rand(count, kBFloat16), randint(-5, 5, count),
              randperm(count), dropout(grid, 0.5, true).flatten(),
              rand({count / 4, 4}).multinomial(2).flatten(), generator_state()})
      .to_vector<double>();
}

using RandomWords = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, RandomWords, kernels::available_levels(), kernels::level_name);

// Known answers that the authors of Philox publish: for zeros, and for the digits of pi.
TEST_P(RandomWords, ArePhiloxAtEveryLevel) {
  std::uint32_t words[RandomBits::kGroup];
  kernels::table<RandomBits>().generate(0, 0, 0, 1, words);
  EXPECT_THAT((std::vector{words[0], words[16], words[32], words[48]}),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  kernels::table<RandomBits>().generate(0x299f31d0a4093822, 0x0370734413198a2e, 0x085a308d3243f6a8,
                                        1, words);
  EXPECT_THAT((std::vector{words[8], words[24], words[40], words[56]}),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST_P(RandomWords, MakeNormalNumbersThatAreIndependent) {
  const Tensor sample = randn(kMany);
  EXPECT_LT(distance(sample, gaussian), 1.95);
  // These two come from one radius.
  const Tensor pairs = sample.slice(0, 0, 64 * 1500).view({-1, 2, 32});
  EXPECT_LT(distance((pairs.select(1, 0) + pairs.select(1, 1)) / std::sqrt(2.0), gaussian), 1.95);
}

TEST(Random, FloatsFollowTheirDistributions) {
  for (const DType dtype : {kFloat16, kFloat32, kFloat64}) {
    EXPECT_LT(distance(rand(kMany, dtype), uniform), 1.95) << dtype;
    EXPECT_LT(distance(randn(kMany, dtype), gaussian), 1.95) << dtype;
  }
  EXPECT_LT(distance((empty(kMany).uniform_(-3, 5) + 3) / 8, uniform), 1.95);
  EXPECT_LT(distance((empty(kMany, kFloat64).normal_(-3, 5) + 3) / 5, gaussian), 1.95);
}

TEST(Random, AUniformNumberNeverRoundsUpToItsBound) {
  EXPECT_LT(rand(kMany, kBFloat16).max().item<double>(), 1);
  EXPECT_LT(empty(kMany).uniform_(1e6, 1e6 + 1).max().item<double>(), 1e6 + 1);
  EXPECT_THAT(empty(2).uniform_(4, 4), HasValues({4, 4}));
}

TEST(Random, IntegersAreEquallyLikely) {
  expect_chances(randint(-1, 2, kMany), {{-1, 1.0 / 3}, {0, 1.0 / 3}, {1, 1.0 / 3}});
  // Scaling 64 bits to this range with no redrawing would make one residue twice as likely.
  expect_chances(randint(INT64_MIN, int64_t{1} << 62, kMany).remainder(3),
                 {{0, 1.0 / 3}, {1, 1.0 / 3}, {2, 1.0 / 3}});
  expect_chances(empty(kMany, kUInt8).bernoulli_(0.1), {{0, 0.9}, {1, 0.1}});
  expect_chances(empty(kMany).bernoulli_(0), {{0, 1}});
  expect_chances(empty(kMany).bernoulli_(1), {{1, 1}});
}

TEST(Random, PermutationsAreEquallyLikely) {
  std::vector<int64_t> digits;
  for (int i = 0; i < 6000; ++i) {
    const auto order = randperm(3, kInt32).to_vector<int64_t>();
    digits.push_back(100 * order[0] + 10 * order[1] + order[2]);
  }
  const double p = 1.0 / 6;
  expect_chances(tensor(digits), {{12, p}, {21, p}, {102, p}, {120, p}, {201, p}, {210, p}});
}

TEST(Random, MultinomialDrawsInProportionToTheWeights) {
  const Tensor weights = tensor({0.0, 1.0, 0.0, 3.0, 4.0, 0.0});
  expect_chances(weights.multinomial(kMany, true), {{1, 0.125}, {3, 0.375}, {4, 0.5}});
  const Tensor pairs = weights.expand({kMany, 6}).multinomial(2);
  expect_chances(pairs.select(1, 0) * 10 + pairs.select(1, 1), {{13, 3.0 / 56},
                                                                {14, 4.0 / 56},
                                                                {31, 3.0 / 40},
                                                                {34, 12.0 / 40},
                                                                {41, 1.0 / 8},
                                                                {43, 3.0 / 8}});
  EXPECT_THAT(weights.multinomial(4).to_vector<int64_t>(), UnorderedElementsAre(1, 3, 4, 0));
}

TEST(Random, DropoutScalesWhatItKeeps) {
  const Tensor x = full(kMany, 3.0);
  expect_chances(dropout(x, 0.25, true), {{0, 0.25}, {4, 0.75}});
  expect_chances(dropout(x, 1, true), {{0, 1}});
  EXPECT_TRUE(dropout(x, 0.25, false).is_same(x));
}

TEST(Random, ANumberDependsOnItsPositionAndNotOnStridesOrCount) {
  const auto seeded = [](const std::function<Tensor()>& draw) {
    manual_seed(3);
    return draw().to_vector<float>();
  };
  const Tensor transposed = empty({5, 3}).t();
  const auto expected = seeded([] { return randn(15); });
  EXPECT_EQ(seeded([] { return randn(kMany).slice(0, 0, 15); }), expected);
  EXPECT_EQ(seeded([&] { return transposed.normal_(); }), expected);
  EXPECT_EQ(seeded([&] { return randn_like(transposed); }), expected);
  EXPECT_EQ(randn_like(transposed).strides(), (Dims{1, 3}));
  EXPECT_NE(randn(15).to_vector<float>(), expected);
}

TEST(Random, TheNumbersAreTheSameOnAnyNumberOfThreads) {
  const int before = get_num_threads();
  set_num_threads(1);
  const std::vector<double> expected = all_draws(kMany);
  set_num_threads(3);
  EXPECT_EQ(all_draws(kMany), expected);
  set_num_threads(before);
}

TEST(Random, TheNumbersAreTheSameUnderAGuard) {
  const std::vector<double> expected = all_draws(40);
  const std::vector<float> next = rand(3).to_vector<float>();
  for (const Remove remove : {Remove::Mutations, Remove::MutationsAndViews}) {
    {
      const FunctionalizeGuard guard(remove);
      EXPECT_EQ(all_draws(40), expected);
    }
    EXPECT_EQ(rand(3).to_vector<float>(), next);
  }
}

TEST(Random, ACopyOfTheStateRestoresIt) {
  const Tensor saved = generator_state().clone(), first = rand(4);
  generator_state().copy_(saved);
  EXPECT_EQ(rand(4).to_vector<float>(), first.to_vector<float>());
}

TEST(Random, EachThreadHasAGeneratorOfItsOwn) {
  manual_seed(5);
  std::vector<float> drawn[2];
  for (auto& numbers : drawn) std::thread([&] { numbers = rand(8).to_vector<float>(); }).join();
  EXPECT_NE(drawn[0], drawn[1]);
  EXPECT_THAT(generator_state(), HasValues({5, 0}));
}

TEST(Random, DrawsOnMetaLeaveTheStateAlone) {
  manual_seed(5);
  const Tensor x = rand({2, 3}, kMeta);
  for (const Tensor& result : {x, x.normal_(), rand_like(x.t()), dropout(x, 0.5, true),
                               x.multinomial(2), randperm(4, kMeta)}) {
    EXPECT_TRUE(result.is_meta());
  }
  EXPECT_THAT(generator_state(), HasValues({5, 0}));
}

TEST(Random, ARefusedDrawLeavesTheStateAlone) {
  manual_seed(5);
  EXPECT_EQ(refusal([] { rand(2, kInt64); }), "rand: expected a floating-point dtype, got int64");
  EXPECT_EQ(refusal([] { randint(257, 2, kUInt8); }),
            "randint: uint8 does not hold every integer from 0 to 256; use a wider dtype");
  EXPECT_EQ(refusal([] { dropout(ones(2), NAN, true); }),
            "dropout: expected a probability from 0 to 1, got nan");
  EXPECT_EQ(refusal([] {
              tensor({{1.0, 1.0}, {1.0, -1.0}}).multinomial(1);
            }),
            "multinomial: expected weights that are finite and not negative, got -1");
  EXPECT_EQ(refusal([] { zeros(2).multinomial(1); }),
            "multinomial: expected a weight above 0 in each row");
  EXPECT_THAT(refusal([] { zeros(1).expand(2).uniform_(); }), HasSubstr("uniform_: cannot write"));
  EXPECT_THAT(refusal([] { zeros(2, requires_grad()).normal_(); }), HasSubstr("normal_: "));
  EXPECT_THAT(refusal([] { randperm(2, requires_grad()); }), HasSubstr("randperm: "));
  EXPECT_THAT(generator_state(), HasValues({5, 0}));
}

TEST(Random, UnderAGuardTooOnlyRealDrawsAreCounted) {
  manual_seed(5);
  {
    const FunctionalizeGuard guard(Remove::MutationsAndViews);
    rand(2);
    EXPECT_TRUE(rand({2, 3}, kMeta).normal_().multinomial(1).is_meta());
    EXPECT_THAT(refusal([] { zeros(1).expand(2).uniform_(); }), HasSubstr("cannot write"));
    EXPECT_THAT(refusal([] { zeros(2).multinomial(1); }), HasSubstr("above 0"));
    rand(2);
  }
  EXPECT_THAT(generator_state(), HasValues({5, 2}));
}

}  // namespace
}  // namespace limpid::test
