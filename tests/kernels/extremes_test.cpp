// Very large and very small numbers, very long lines, and a batch of one.
#include <kernels/every_level.h>
#include <support/matchers.h>

#include <cfenv>
#include <cmath>

namespace limpid::test {
namespace {

using Extremes = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Extremes, kernels::available_levels(), kernels::level_name);

TEST_P(Extremes, StdAndItsGradientHoldAtEveryScale) {
  for (const double scale : {1e-37, 1e-30, 1e-20, 1.0, 1e19, 1e30, 1e38}) {
    const Tensor x = tensor({scale, 2 * scale, 3 * scale}, kFloat32);
    EXPECT_NEAR(x.std().item<double>() / scale, 1, 1e-6) << scale;
    const Tensor centered = tensor({-scale, 0.0, scale}, kFloat32).requires_grad_();
    centered.std().backward();
    EXPECT_THAT(centered.grad(), HasValues({-0.5, 0, 0.5}, 1e-6)) << scale;
  }
  EXPECT_THAT(stack({zeros(40).std(), full(40, 3e38).std(), tensor({1.0, HUGE_VAL}).std()}),
              HasValues({0, 0, NAN}));
}

TEST_P(Extremes, LongLinesAreSearchedFromEndToEnd) {
  for (const DType dtype : {kUInt8, kFloat16, kFloat32}) {
    const Tensor x = ones({70'000, 3}, dtype);
    x[69'999][0].fill_(9);
    x[5000][1].fill_(7), x[40'000][1].fill_(7), x[4096][1].fill_(3);
    x[12'287][2].fill_(0);
    for (const Tensor& columns : {x, x.t().contiguous().t()}) {
      EXPECT_THAT(columns.argmax(0), HasValues({69'999, 5000, 0}));
      EXPECT_THAT(columns.argmin(0), HasValues({0, 0, 12'287}));
      EXPECT_THAT(std::get<1>(columns.topk(3, 0)),
                  HasValues({69'999, 5000, 0, 0, 40'000, 1, 1, 4096, 2}));
    }
  }
}

TEST_P(Extremes, LongLinesAgreeWithTheirDefinitions) {
  const Tensor x = randn({70'000, 2}), exact = x.to(kFloat64);
  const Tensor variance = (exact - exact.mean(0)).square().sum(0) / 69'999;
  EXPECT_TRUE(x.var(Dims{0}).to(kFloat64).allclose(variance, 1e-6));
  EXPECT_TRUE(x.logsumexp(0).to(kFloat64).allclose(exact.exp().sum(0).log(), 1e-6));
  EXPECT_TRUE(std::get<1>(x.topk(100, 0)).equal(x.argsort(0, true).slice(0, 0, 100)));
  x[9000][0].fill_(NAN), x[60'000][0].fill_(NAN), x.select(1, 1).fill_(-HUGE_VAL);
  EXPECT_THAT(x.argmax(0), HasValues({9000, 0}));
  EXPECT_THAT(x.select(1, 1).max(), HasValues({-HUGE_VAL}));
  EXPECT_THAT(x.logsumexp(0), HasValues({NAN, -HUGE_VAL}));
}

// Sets the mode that -ffast-math sets when a program starts, and returns the one before it.
std::fenv_t flush_denormals() {
  std::fenv_t before;
  std::fegetenv(&before);
  std::fenv_t flushing = before;
#ifdef __x86_64__
  flushing.__mxcsr |= 0x8040;
#elif defined(__aarch64__)
  flushing.__fpcr |= 1U << 24;
#endif
  std::fesetenv(&flushing);
  return before;
}

TEST_P(Extremes, EveryFloat16SurvivesAProcessorThatFlushesDenormals) {
  const Tensor all = empty(0x7C01, kFloat16);  // From zero to infinity.
  for (int bits = 0; bits < all.numel(); ++bits) all.data_ptr<Half>()[bits].bits = bits;
  const std::fenv_t mode = flush_denormals();
  const Tensor flushed = full(1, 0x1p-126F) * 0.5;
  const Tensor wide = all.to(kFloat64), back = all.to(kFloat32).to(kFloat16);
  const Tensor doubled = all.slice(0, 0, 3) * 2,
               product = all.slice(0, 0, 64).dot(ones(64, kFloat16));
  std::fesetenv(&mode);
  EXPECT_THAT(flushed, HasValues({0}));
  EXPECT_TRUE(wide.slice(0, 0, 2048).equal(arange(2048, kFloat64) * 0x1p-24));
  EXPECT_THAT(wide.slice(0, -2), HasValues({65504, HUGE_VAL}));
  EXPECT_TRUE(back.equal(all));
  EXPECT_THAT(doubled, HasValues({0, 0x1p-23, 0x1p-22}));
  EXPECT_THAT(product, HasValues({2016 * 0x1p-24}));
}

TEST(BatchNorm, RefusesToTrainOnOneValueForEachChannel) {
  const Tensor x = full({1, 2, 1}, 3.0), mean = ones(2), variance = full(2, 4.0);
  EXPECT_THAT(refusal([&] { batch_norm(x, {}, {}, mean, variance, true, 0.1, 0); }),
              HasSubstr("expected more than 1 value per channel when training"));
  EXPECT_THAT(batch_norm(x, {}, {}, mean, variance, false, 0.1, 0), HasValues({1, 1}, 1e-6));
}

}  // namespace
}  // namespace limpid::test
