// The kernels on quantized matrices, against plain arithmetic on what the codes stand for.
#include <limpid/ops/quantized_tensor.h>
#include "kernels/matmul/quantized_loops.h"

#include <limits>

#include "kernels/every_level.h"
#include "support/matchers.h"

namespace limpid::kernels {
namespace {

using test::HasSubstr;
using test::HasValues;
using test::refusal;

constexpr float kInf = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

double relative_error(const Tensor& got, const Tensor& expected) {
  const Tensor wide = expected.to(kFloat64);
  return ((got - wide).norm() / wide.norm()).item<double>();
}

/// Integers with 127 in each block, which rounding to 8 bits leaves as they are.
Tensor exact_input(int64_t rows, int64_t width) {
  const Tensor x = randint(-127, 128, {rows, width}).to(kFloat32);
  x.slice(1, 0, width, 32).fill_(127);
  return x;
}

/// Any codes, with scales of 1.
QuantizedTensor any_codes(int64_t rows, int64_t columns, int64_t bits) {
  QuantizedTensor weight = quantize(zeros({rows, columns}), bits);
  weight.codes.copy_(randint(0, 256, weight.codes.sizes()));
  weight.scales.fill_(1);
  return weight;
}

using Quantized = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Quantized, available_levels(), level_name);

TEST_P(Quantized, CodesLieWhereTheManualSays) {
  const Tensor weight = randn({19, 41});
  for (const int64_t bits : {8, 4}) {
    const QuantizedTensor packed = quantize(weight, bits);
    const Tensor unpacked = dequantize(packed);
    for (const int64_t r : {0, 5, 18}) {
      for (int64_t c = 0; c < 41; ++c) {
        const int byte = packed.codes[r / 16][c / 32][c / 4 % bits][r % 16][c % 4].item<int>();
        const int code = bits == 8 ? byte - 128 : (c % 32 < 16 ? byte % 16 : byte / 16) - 8;
        EXPECT_EQ(unpacked[r][c].item<float>(),
                  code * packed.scales[r / 16][c / 32][r % 16].item<float>());
      }
    }
  }
}

TEST_P(Quantized, WeightsOfAnyMagnitudeLoseTheSameShare) {
  for (const double magnitude : {1e-30, 0.02, 1e30}) {
    const Tensor weight = randn({50, 200}) * magnitude;
    EXPECT_LT(relative_error(dequantize(quantize(weight, 8)), weight), 0.006);
    EXPECT_LT(relative_error(dequantize(quantize(weight, 4)), weight), 0.09);
  }
  EXPECT_THAT(dequantize(quantize(zeros({1, 3}), 4)), HasValues({0, 0, 0}));
}

TEST_P(Quantized, ProductsOfIntegersAreExactAtAnySizes) {
  for (const int64_t bits : {8, 4}) {
    for (const auto [rows, in, out] : {std::array<int64_t, 3>{1, 1, 1},
                                       {1, 64, 48},
                                       {15, 77, 17},
                                       {3, 31, 100},
                                       {330, 500, 33}}) {
      const QuantizedTensor weight = any_codes(out, in, bits);
      const Tensor x = exact_input(rows, in), bias = arange(out, kFloat32);
      EXPECT_TRUE(quantized_linear(x, weight, bias).equal(linear(x, dequantize(weight), bias)))
          << bits << " bits, " << rows << " by " << in << " by " << out;
    }
  }
}

// Pairs of products are summed in 16 bits where there is no VNNI.
TEST_P(Quantized, EveryLoopTakesTheLargestCodes) {
  const QuantizedLoops& loops = table<QuantizedLoops>();
  const std::vector<std::uint16_t> scales(16, BFloat16(1).bits);
  for (const auto multiply :
       {loops.multiply, has_vnni(level()) ? loops.multiply_with_vnni : loops.multiply}) {
    for (const int64_t bits : {8, 4}) {
      for (const auto& [byte, element] :
           {std::pair{0, 127.F}, {0, -127.F}, {255, 127.F}, {255, -127.F}}) {
        const std::vector<std::uint8_t> codes(bits * 64, byte);
        std::vector<RoundedBlock> input(15);
        loops.round_row(std::vector(15 * 32, element).data(), 15 * 32, bits, input.data());
        std::vector<float> result(15 * 16);
        multiply(
            {15, 16, 1, bits, input.data(), codes.data(), scales.data(), nullptr, result.data()}, 0,
            1);
        const int zero = quantized::zero_code(bits);
        EXPECT_THAT(result, testing::Each(32 * element * (byte == 0 ? -zero : zero - 1)));
      }
    }
  }
}

TEST_P(Quantized, ARowDependsOnNeitherItsNeighboursNorTheLevel) {
  const Tensor weight = randn({70, 300}), x = randn({15, 300});
  for (const int64_t bits : {8, 4}) {
    set_level(static_cast<Level>(GetParam()));
    const QuantizedTensor packed = quantize(weight, bits);
    const Tensor together = quantized_linear(x, packed);
    EXPECT_LT(relative_error(together, linear(x, dequantize(packed))), 0.007);
    set_level(Level::Baseline);
    for (int64_t i = 0; i < 15; ++i) {
      EXPECT_TRUE(quantized_linear(x[i], quantize(weight, bits)).equal(together[i]));
    }
  }
}

TEST_P(Quantized, WhatIsNotFiniteGivesNan) {
  for (const int64_t bits : {8, 4}) {
    for (const float bad : {kNan, kInf, -kInf}) {
      const Tensor x = ones({2, 40});
      x[1][35].fill_(bad);
      EXPECT_THAT(quantized_linear(x, quantize(zeros({2, 40}), bits)),
                  HasValues({0, 0, kNan, kNan}));
      EXPECT_THAT(quantized_linear(zeros({40}), quantize(x, bits)), HasValues({0, kNan}));
      EXPECT_THAT(dequantize(quantize(x, bits)).isnan().sum(1), HasValues({0, 8}));
    }
  }
}

TEST(QuantizedTensor, HalvesAreComputedInFloat32AndRoundedOnce) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const QuantizedTensor weight = quantize(randn({9, 40}).to(dtype), 8);
    const Tensor x = randn({3, 40}).to(dtype), rows = tensor({8, 0});
    EXPECT_TRUE(
        quantized_linear(x, weight).equal(quantized_linear(x.to(kFloat32), weight).to(dtype)));
    EXPECT_EQ(quantized_embedding(weight, rows).dtype(), dtype);
    EXPECT_TRUE(quantized_embedding(weight, rows).equal(embedding(dequantize(weight), rows)));
  }
}

TEST(QuantizedTensor, MayBeEmpty) {
  EXPECT_THAT(quantized_linear(ones({1, 0}), quantize(ones({2, 0}), 4), tensor({1.F, 2.F})),
              HasValues({1, 2}));
  EXPECT_EQ(quantized_linear(ones({2, 3}), quantize(ones({0, 3}), 8)).sizes(), Dims({2, 0}));
  EXPECT_EQ(quantized_linear(ones({0, 3}), quantize(ones({2, 3}), 8)).sizes(), Dims({0, 2}));
}

TEST(QuantizedTensor, RefusesWhatDoesNotFit) {
  QuantizedTensor weight = quantize(ones({3, 5}), 8);
  EXPECT_EQ(refusal([] { quantize(ones({3, 5}), 5); }), "quantize: expected 8 or 4 bits, got 5");
  EXPECT_THAT(refusal([] { quantize(ones({3}), 8); }), HasSubstr("a floating-point matrix"));
  EXPECT_THAT(refusal([&] { quantized_linear(ones({6}), weight); }), HasSubstr("last size is 5"));
  EXPECT_THAT(refusal([&] { quantized_linear(ones({5}), weight, ones({4})); }),
              HasSubstr("expected a bias of float32[3], got float32[4]"));
  EXPECT_EQ(refusal([&] { quantized_embedding(weight, tensor({3})); }),
            "quantized_embedding: index 3 is out of range for 3 rows");
  EXPECT_THAT(refusal([] { dequantize({}); }), HasSubstr("dequantize: "));
  weight.sizes = {17, 5};
  EXPECT_THAT(refusal([&] { dequantize(weight); }), HasSubstr("codes uint8[2, 1, 8, 16, 4]"));
}

}  // namespace
}  // namespace limpid::kernels
