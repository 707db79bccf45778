// The inner loops on raw memory, at every instruction-set level that this processor has.
#include "kernels/pointwise/loops.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "kernels/every_level.h"

namespace limpid::kernels {
namespace {

using namespace ops;
using testing::ElementsAre;
using InnerLoops = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, InnerLoops, available_levels(), level_name);

template <class F>
constexpr FormulaId id = Formulas::id<F>;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class T>
std::vector<T> computed(FormulaId function, const std::vector<std::vector<T>>& inputs,
                        std::vector<Parameter> parameters = {}) {
  std::vector<T> result(inputs[0].size());
  std::vector<const void*> pointers;
  pointers.reserve(inputs.size());
  for (const auto& input : inputs) pointers.push_back(input.data());
  inner_loop(function, dtype_of<T>)
      .run(result.data(), pointers.data(), std::ssize(result), parameters.data());
  return result;
}

// The edges of every function's ranges with their neighbours, and a sweep over all bit patterns.
std::vector<float> hard_floats(std::uint32_t step) {
  std::vector<float> values{kNan};
  for (const float edge : {0.F,        0x1p-149F, 0x1p-126F, 0x1p-26F,   0.5F,  0.625F, 1.F,
                           1.5707964F, 2.5F,      4.F,       10.F,       14.5F, 20.F,   87.F,
                           87.33655F,  88.72284F, 89.F,      103.97208F, 104.F, 200.F,  52516.434F,
                           65536.F,    0x1p23F,   1e30F,     kInf}) {
    for (const float x : {edge, std::nextafter(edge, 0.F), std::nextafter(edge, kInf)}) {
      values.insert(values.end(), {x, -x});
    }
  }
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += step) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return values;
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double normal_cdf(double x) { return std::erfc(-x / std::sqrt(2.0)) / 2; }

struct Reference {
  FormulaId function;
  double (*exact)(double);
  double ulps;
  double floor = 0;  // An absolute error that is small enough whatever the result.
};

const Reference kReferences[]{
    {id<Exp>, std::exp, 1.5},
    {id<Expm1>, std::expm1, 2},
    {id<Log>, std::log, 1},
    {id<Log1p>, std::log1p, 1.5},
    {id<Sin>, std::sin, 2},
    {id<Cos>, std::cos, 2},
    {id<Tanh>, std::tanh, 2},
    {id<Erf>, std::erf, 2},
    {id<Sigmoid>, logistic, 3},
    {id<Silu>, [](double x) { return x * logistic(x); }, 4, 1e-42},
    {id<Gelu>, [](double x) { return x * normal_cdf(x); }, 10},
    {id<GeluTanh>,
     [](double x) { return x * logistic(std::sqrt(8 / M_PI) * (x + 0.044715 * x * x * x)); }, 4,
     0x1p-24},
    {id<Sqrt>, std::sqrt, 0.5},
    {id<Rsqrt>, [](double x) { return 1 / std::sqrt(x); }, 1.5},
    {id<Reciprocal>, [](double x) { return 1 / x; }, 0.5},
    {id<Floor>, std::floor, 0},
    {id<Ceil>, std::ceil, 0},
    {id<Round>, std::nearbyint, 0},
    {id<Abs>, std::fabs, 0},
    {id<Neg>, [](double x) { return -x; }, 0},
};

bool is_close(float actual, double exact, const Reference& reference) {
  if (std::isnan(exact)) return std::isnan(actual);
  if (std::isinf(static_cast<float>(exact))) return actual == static_cast<float>(exact);
  const double ulp = std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
  return std::signbit(actual) == std::signbit(exact) &&
         std::abs(actual - exact) <= std::max(reference.ulps * ulp, reference.floor);
}

TEST_P(InnerLoops, Float32IsAccurateOverItsWholeRange) {
  const std::vector<float> x = hard_floats(100'003);
  for (const Reference& reference : kReferences) {
    const std::vector<float> y = computed<float>(reference.function, {x});
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(is_close(y[i], reference.exact(x[i]), reference))
          << "row " << &reference - kReferences << " gives " << y[i] << " at " << x[i];
    }
  }
}

TEST_P(InnerLoops, ResultDoesNotDependOnItsPlaceInTheRun) {
  const std::vector<float> values = hard_floats(10'000'019);
  const std::vector<float> reversed(values.rbegin(), values.rend());
  const Parameter parameters[]{{0.3}, {1.7}};
  for (std::size_t function = 0; function < Formulas::kCount; ++function) {
    const InnerLoop& loop = inner_loop(static_cast<FormulaId>(function), kFloat32);
    if (loop.run == nullptr) continue;
    const auto in_runs_of = [&](int64_t length) {
      std::vector<float> result(values.size());
      for (int64_t i = 0; i < std::ssize(values); i += length) {
        const auto at = [&](const float* data, int k) {
          return reinterpret_cast<const char*>(data) + i * element_size(loop.dtypes[k]);
        };
        const void* inputs[]{at(values.data(), 1), at(reversed.data(), 2), at(values.data(), 3)};
        loop.run(const_cast<char*>(at(result.data(), 0)), inputs,
                 std::min(length, std::ssize(values) - i), parameters);
      }
      std::vector<std::uint32_t> bits;
      bits.reserve(result.size());
      for (const float x : result) bits.push_back(std::bit_cast<std::uint32_t>(x == x ? x : kNan));
      return bits;
    };
    const auto whole = in_runs_of(std::ssize(values));
    for (const int64_t length : {1, 7, 37}) {
      EXPECT_EQ(in_runs_of(length), whole) << "function " << function << ", runs of " << length;
    }
  }
}

TEST_P(InnerLoops, BackwardLoopsMatchFiniteDifferences) {
  const std::vector<double> x{-4, -0.7, 0.2, 3}, gradient(4, 2.0);
  const auto shifted = [&](FormulaId function, double step) {
    std::vector<double> moved = x;
    for (double& value : moved) value += step;
    return computed<double>(function, {moved}, {{0.1}});
  };
  for (const auto& [forward, backward, takes_result] :
       {std::tuple{id<Tanh>, id<TanhBackward>, true},
        {id<Sigmoid>, id<SigmoidBackward>, true},
        {id<Relu>, id<ThresholdBackward>, true},
        {id<LeakyRelu>, id<LeakyReluBackward>, false},
        {id<Gelu>, id<GeluBackward>, false},
        {id<GeluTanh>, id<GeluTanhBackward>, false},
        {id<Silu>, id<SiluBackward>, false}}) {
    const auto above = shifted(forward, 1e-6), below = shifted(forward, -1e-6);
    const auto actual =
        computed<double>(backward, {gradient, takes_result ? shifted(forward, 0) : x}, {{0.1}});
    for (int i = 0; i < 4; ++i) EXPECT_NEAR(actual[i], (above[i] - below[i]) / 1e-6, 1e-8);
  }
}

TEST_P(InnerLoops, NanPassesThroughWhatChoosesBetweenValues) {
  const std::vector<float> x{kNan, 1, -2}, y{0, kNan, 3};
  EXPECT_THAT(computed<float>(id<Maximum>, {x, y}),
              ElementsAre(testing::IsNan(), testing::IsNan(), 3));
  EXPECT_THAT(computed<float>(id<Minimum>, {x, y}),
              ElementsAre(testing::IsNan(), testing::IsNan(), -2));
  EXPECT_THAT(computed<float>(id<Relu>, {x}), ElementsAre(testing::IsNan(), 1, 0));
  EXPECT_THAT(computed<float>(id<Clamp>, {x}, {{-1.0}, {0.5}}),
              ElementsAre(testing::IsNan(), 0.5, -1));
  EXPECT_THAT(computed<float>(id<Sign>, {x}), ElementsAre(0, 1, -1));
}

TEST_P(InnerLoops, FlooredDivisionAgreesWithItsRemainder) {
  const std::vector<float> x{1, -7, 7, 1, -1}, y{0.1F, 2, -2, 0, kInf};
  EXPECT_THAT(computed<float>(id<DivFloor>, {x, y}), ElementsAre(9, -4, -4, kInf, -1));
  EXPECT_THAT(computed<float>(id<DivTrunc>, {x, y}), ElementsAre(10, -3, -3, kInf, 0));
  EXPECT_THAT(computed<float>(id<Remainder>, {x, y}),
              ElementsAre(std::fmod(1.F, 0.1F), 1, -1, testing::IsNan(), kInf));
}

TEST_P(InnerLoops, IntegersWrapAndNeverTrap) {
  constexpr int kMin = std::numeric_limits<int>::min(), kMax = std::numeric_limits<int>::max();
  const std::vector<int> x{kMin, -7, 7, kMax}, y{-1, 2, 0, 2};
  EXPECT_THAT(computed<int>(id<DivTrunc>, {x, y}), ElementsAre(kMin, -3, 0, kMax / 2));
  EXPECT_THAT(computed<int>(id<DivFloor>, {x, y}), ElementsAre(kMin, -4, 0, kMax / 2));
  EXPECT_THAT(computed<int>(id<Remainder>, {x, y}), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(computed<int>(id<Add>, {x, y}, {{.integer = 1}}), ElementsAre(kMax, -5, 7, kMin + 1));
  EXPECT_THAT(computed<int>(id<Abs>, {x}), ElementsAre(kMin, 7, 7, kMax));
  EXPECT_THAT(computed<int>(id<Pow>, {{2, -1, -1, 2, 0}, {-1, -3, -2, 31, 0}}),
              ElementsAre(0, -1, 1, kMin, 1));
}

TEST_P(InnerLoops, AnyByteButZeroIsTrue) {
  using Bytes = std::vector<std::uint8_t>;
  const Bytes x{0, 2, 128, 255}, y{4, 4, 0, 1};
  EXPECT_THAT(computed<std::uint8_t>(id<LogicalAnd>, {x, y}), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(computed<std::uint8_t>(id<LogicalNot>, {x}), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(computed<std::uint8_t>(id<Where>, {y, x, Bytes(4, 9)}), ElementsAre(0, 2, 9, 255));
}

}  // namespace
}  // namespace limpid::kernels
