// The transcendental functions, powers and remainders against the C library's long double ones.
#include <limpid/limpid.h>

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "kernels/every_level.h"

namespace limpid::kernels {
namespace {

using VectorMath = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, VectorMath, available_levels(), level_name);

using Exact = long double;
using Numbers = std::vector<double>;

Numbers with_neighbours(const Numbers& edges) {
  Numbers all{NAN};
  for (const double edge : edges) {
    for (const double x : {edge, std::nextafter(edge, 0), std::nextafter(edge, HUGE_VAL)}) {
      all.insert(all.end(), {x, -x});
    }
  }
  return all;
}

// The edges of every function's ranges, everyday values, and a sweep over all bit patterns.
Numbers hard_numbers() {
  // clang-format off
  Numbers all = with_neighbours({
      0, 0x1p-1022, 0x1p-450, 0x1p-55, 0.5, 0.625, 1, M_PI_2, M_PI, 6, 20, 27.2, 38.4, 40, 87,
      89, 125, 149, 708, 709.782712893384, 710.4, 745.1332191019411, 746, 1021, 1024, 1074,
      0x1p36, 0x1p500, 0x1p1022, HUGE_VAL});
  // clang-format on
  for (int exponent = -149; exponent < 128; exponent += 3) all.push_back(std::ldexp(1.3, exponent));
  std::mt19937_64 random(1);
  for (int i = 0; i < 400; ++i) {
    for (const double most : {1.0, 4.0, 40.0, 750.0, 1e10}) {
      all.push_back(std::uniform_real_distribution(-most, most)(random));
    }
    all.push_back(std::bit_cast<double>(random()));
  }
  return all;
}

Tensor as_tensor(Numbers numbers, DType dtype = kFloat64) {
  return from_blob(numbers.data(), std::ssize(numbers), kFloat64).clone().to(dtype);
}

Numbers numbers_of(const Tensor& tensor) {
  const Tensor wide = tensor.to(kFloat64).contiguous();
  return {wide.data_ptr<double>(), wide.data_ptr<double>() + wide.numel()};
}

// In units of the last place of a T. Infinite if a special value or a sign is wrong.
template <class T>
double error_of(double actual, Exact exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact)) return std::isnan(actual) ? 0 : HUGE_VAL;
  if (std::isinf(static_cast<T>(exact))) return actual == static_cast<T>(exact) ? 0 : HUGE_VAL;
  if (std::isnan(actual) || std::signbit(actual) != std::signbit(exact)) return HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }

// By Newton's method, which comes from below. Near 1, erfc keeps the digits that erf loses.
Exact inverse_erf(Exact given) {
  const Exact y = std::abs(given);
  if (!(y < 1)) return y == 1 ? given * HUGE_VALL : NAN;
  Exact x = 0;
  for (int step = 0; step < 50; ++step) {
    const Exact excess = y < 0.5 ? std::erf(x) - y : (1 - y) - std::erfc(x);
    x -= excess / (2 * std::numbers::inv_sqrtpi_v<Exact> * std::exp(-x * x));
  }
  return std::copysign(x, given);
}

struct Reference {
  const char* name;
  Exact (*exact)(Exact);
  double ulps;
};

const Reference kReferences[]{{"exp", std::exp, 1.5},
                              {"expm1", std::expm1, 2},
                              {"log", std::log, 1.5},
                              {"log1p", std::log1p, 1.5},
                              {"sin", std::sin, 2},
                              {"cos", std::cos, 2},
                              {"tanh", std::tanh, 2},
                              {"erf", std::erf, 2},
                              {"sigmoid", logistic, 3},
                              {"tan", std::tan, 3.5},
                              {"asin", std::asin, 3},
                              {"acos", std::acos, 3},
                              {"atan", std::atan, 2},
                              {"sinh", std::sinh, 3},
                              {"cosh", std::cosh, 2},
                              {"asinh", std::asinh, 3},
                              {"acosh", std::acosh, 3},
                              {"atanh", std::atanh, 3},
                              {"exp2", std::exp2, 1.5},
                              {"log2", std::log2, 2},
                              {"log10", std::log10, 2},
                              {"erfc", std::erfc, 8},
                              {"erfinv", inverse_erf, 4},
                              {"sqrt", std::sqrt, 0.501},
                              {"floor", std::floor, 0},
                              {"ceil", std::ceil, 0},
                              {"round", std::nearbyint, 0},
                              {"reciprocal", [](Exact x) { return 1 / x; }, 0.501},
                              {"rsqrt", [](Exact x) { return 1 / std::sqrt(x); }, 1.5}};

template <class T>
void expect_accurate() {
  const Tensor given = as_tensor(hard_numbers(), dtype_of<T>);
  const Numbers x = numbers_of(given);
  for (const auto& [name, exact, ulps] : kReferences) {
    const Numbers y = numbers_of(call_by_name(name, {given})[0]);
    for (std::size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(error_of<T>(y[i], exact(x[i])), ulps) << name << " at " << x[i];
    }
  }
}

TEST_P(VectorMath, Float32IsAccurateOverItsWholeRange) { expect_accurate<float>(); }
TEST_P(VectorMath, Float64IsAccurateOverItsWholeRange) { expect_accurate<double>(); }

TEST_P(VectorMath, ActivationsKeepTheirDigitsInTheTail) {
  // Few bits, so that long double loses nothing in dividing by sqrt(2).
  const Tensor x = arange(-30, 9, 0.125, kFloat64);
  const Numbers given = numbers_of(x), gelus = numbers_of(gelu(x)), silus = numbers_of(silu(x));
  for (std::size_t i = 0; i < given.size(); ++i) {
    const Exact at = given[i];
    ASSERT_LE(error_of<double>(gelus[i], at * std::erfc(-at / std::sqrt(2.0L)) / 2), 10) << at;
    ASSERT_LE(error_of<double>(silus[i], at * logistic(at)), 4) << at;
  }
}

Exact floored_remainder(Exact x, Exact y) {
  const Exact left = std::fmod(x, y);
  return left != 0 && (left < 0) != (y < 0) ? left + y : left;
}

template <class T>
void expect_accurate_pairs(const char* name, Exact (*exact)(Exact, Exact), double ulps) {
  const Numbers edges = with_neighbours({0, 0.1, 1, 2, 3, 1e-40, 1e30, 0x1p53, 1e308, HUGE_VAL});
  Numbers x, y;
  for (const double first : edges) {
    x.insert(x.end(), edges.size(), first);
    y.insert(y.end(), edges.begin(), edges.end());
  }
  std::mt19937_64 random(2);
  std::uniform_real_distribution<double> unit(-1, 1);
  for (int i = 0; i < 500; ++i) {
    // The second power is about to overflow, which magnifies the error of its logarithm most.
    x.insert(x.end(), {10 * unit(random), 1 + 0.41 * unit(random)});
    y.insert(y.end(), {10 * unit(random), std::log(std::numeric_limits<T>::max()) /
                                              std::log(x.back()) * unit(random)});
  }
  const Tensor left = as_tensor(x, dtype_of<T>), right = as_tensor(y, dtype_of<T>);
  const Numbers z = numbers_of(call_by_name(name, {left, right})[0]);
  x = numbers_of(left), y = numbers_of(right);
  for (std::size_t i = 0; i < x.size(); ++i) {
    ASSERT_LE(error_of<T>(z[i], exact(x[i], y[i])), ulps) << name << " of " << x[i] << ", " << y[i];
  }
}

TEST_P(VectorMath, FunctionsOfTwoNumbersAreAccurate) {
  for (const auto& expect : {expect_accurate_pairs<float>, expect_accurate_pairs<double>}) {
    expect("pow.Tensor_Tensor", std::pow, 1.5);
    expect("fmod.Tensor", std::fmod, 0);
    expect("remainder.Tensor", floored_remainder, 0.501);
    expect("atan2", std::atan2, 2);
    expect("hypot", std::hypot, 1.5);
  }
}

TEST_P(VectorMath, WholeResultsAreExact) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor exponents = arange(11, dtype);
    for (const int base : {2, 3, -5, 10}) {
      Numbers powers{1};
      while (powers.size() < 11) powers.push_back(powers.back() * base);
      EXPECT_EQ(numbers_of(pow(base, exponents)), powers);
    }
    EXPECT_TRUE(pow(10, exponents).log10().equal(exponents));
    EXPECT_TRUE(exponents.exp2().log2().equal(exponents));
    EXPECT_TRUE(hypot(exponents * 3, exponents * 4).equal(exponents * 5));
  }
  EXPECT_THAT(numbers_of(as_tensor({1, 0, -1}).acos()), testing::ElementsAre(0, M_PI_2, M_PI));
}

TEST_P(VectorMath, Float64DoesNotDependOnItsNeighbours) {
  const Tensor x = as_tensor(hard_numbers()).slice(0, 0, 301);
  const auto bits = [](const Tensor& y) { return y.masked_fill(y.isnan(), 0).view(kInt64); };
  for (const Reference& reference : kReferences) {
    std::vector<Tensor> pieces;
    for (const Tensor& piece : x.split(3))
      pieces.push_back(call_by_name(reference.name, {piece})[0]);
    EXPECT_TRUE(bits(cat(pieces)).equal(bits(call_by_name(reference.name, {x})[0])))
        << reference.name;
  }
}

TEST_P(VectorMath, BitwiseOperatorsTakeEveryWidth) {
  for (const DType dtype : {kUInt8, kInt16, kInt32, kInt64}) {
    const Tensor x = randint(0, 128, {131}).to(dtype), y = randint(0, 128, {131}).to(dtype);
    const Numbers first = numbers_of(x), second = numbers_of(y), both = numbers_of(x & y);
    for (std::size_t i = 0; i < first.size(); ++i) {
      ASSERT_EQ(both[i], static_cast<int>(first[i]) & static_cast<int>(second[i]));
    }
    EXPECT_TRUE((x | y).equal(x + y - (x & y)));
    EXPECT_TRUE((x ^ y).equal((x | y) - (x & y)));
  }
  const auto truths = [](const Numbers& bytes) { return as_tensor(bytes, kUInt8).view(kBool); };
  EXPECT_THAT(numbers_of(bitwise_and(truths({2, 0, 4}), truths({1, 1, 4}))),
              testing::ElementsAre(1, 0, 1));
}

}  // namespace
}  // namespace limpid::kernels
