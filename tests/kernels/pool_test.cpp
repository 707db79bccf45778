// Pooling against plain loops, at every level and in every layout. The data are small integers, so
// maxima tie and every order of summation is exact.
#include <limpid/dispatch/call.h>
#include <limpid/kernels/kernel.h>
#include <limpid/ops/conv_pool.h>

#include <cmath>
#include <limits>

#include "kernels/every_level.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Pooling = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Pooling, kernels::available_levels(), kernels::level_name);

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Planes around the widths of vectors, and images that take several bands.
const std::vector<Dims>& shapes() {
  static const std::vector<Dims> all{
      {1, 1, 9, 43}, {2, 3, 7, 20}, {2, 17, 5, 6}, {1, 70, 23, 24}, {1, 9, 29, 131}};
  return all;
}

Tensor integers(const Dims& sizes) {
  manual_seed(sizes.back());
  return randint(-4, 5, sizes).to(kFloat32);
}

Tensor channels_last(const Tensor& x) { return x.movedim(1, -1).contiguous().movedim(-1, 1); }

struct Slide {
  int64_t taps, stride, padding, dilation;
};

// Calls `body(output, input)` with the flat indexes of each pair that a window joins, in order.
template <class Body>
void for_each_tap(const Dims& in, const Dims& out, const Slide& slide, const Body& body) {
  for (int64_t output = 0, count = product(out); output < count; ++output) {
    const int64_t plane = output / out[3] / out[2], i = output / out[3] % out[2],
                  j = output % out[3];
    for (int64_t tap = 0; tap < slide.taps * slide.taps; ++tap) {
      const int64_t y = i * slide.stride + tap / slide.taps * slide.dilation - slide.padding;
      const int64_t x = j * slide.stride + tap % slide.taps * slide.dilation - slide.padding;
      if (y >= 0 && y < in[2] && x >= 0 && x < in[3]) body(output, (plane * in[2] + y) * in[3] + x);
    }
  }
}

TEST_P(Pooling, MaxPoolFindsTheFirstMaximumOfEachWindow) {
  for (const Dims& sizes : shapes()) {
    for (const Slide& slide : {Slide{3, 2, 1, 1}, Slide{2, 3, 1, 2}}) {
      const Tensor x = integers(sizes);
      x.narrow(2, 0, 2).fill_(-kInf);
      const auto pooled = [&](const Tensor& in) {
        return max_pool2d_with_indices(in, slide.taps, slide.stride, slide.padding, slide.dilation);
      };
      const Dims out = std::get<0>(pooled(x)).sizes();
      const std::vector<double> all = x.to_vector<double>();
      std::vector<double> maxima(product(out)), places(maxima.size(), -1);
      for_each_tap(sizes, out, slide, [&](int64_t output, int64_t input) {
        if (places[output] >= 0 && all[input] <= maxima[output]) return;
        maxima[output] = all[input];
        places[output] = static_cast<double>(input % (sizes[2] * sizes[3]));
      });
      for (const Tensor& in :
           {x, channels_last(x), x.to(kFloat64), channels_last(x.to(kFloat16))}) {
        const auto [values, indexes] = pooled(in);
        EXPECT_EQ(values.to_vector<double>(), maxima) << in.dtype() << in.strides();
        EXPECT_EQ(indexes.to_vector<double>(), places) << in.dtype() << in.strides();
      }
    }
  }
}

TEST_P(Pooling, AvgPoolAndItsGradientFollowEachWindow) {
  for (const Dims& sizes : shapes()) {
    for (const Slide& slide : {Slide{3, 2, 1, 1}, Slide{2, 3, 0, 1}}) {
      const auto pooled = [&](const Tensor& in) {
        return avg_pool2d(in, slide.taps, slide.stride, slide.padding, false, true, 4);
      };
      const Tensor x = integers(sizes), grad = integers(pooled(x).sizes());
      const std::vector<double> all = x.to_vector<double>(), grads = grad.to_vector<double>();
      std::vector<double> means(grads.size()), shares(all.size());
      for_each_tap(sizes, grad.sizes(), slide, [&](int64_t output, int64_t input) {
        means[output] += all[input] / 4;
        shares[input] += grads[output] / 4;
      });
      for (const Tensor& in : {x.clone(), channels_last(x), x.to(kFloat64)}) {
        const Tensor result = pooled(in.requires_grad_());
        result.backward(in.is_contiguous() ? grad.to(in.dtype()) : channels_last(grad));
        EXPECT_EQ(result.detach().to_vector<double>(), means) << in.dtype() << in.strides();
        EXPECT_EQ(in.grad().to_vector<double>(), shares) << in.dtype() << in.strides();
      }
    }
  }
}

TEST_P(Pooling, LongSignalsAndVolumesTakeSeveralBands) {
  const Tensor signals = integers({1, 17, 6000}), volumes = integers({1, 17, 12, 16, 16});
  EXPECT_TRUE(equal(max_pool1d(signals, 4), signals.unflatten(2, {1500, 4}).amax(3)));
  EXPECT_TRUE(equal(std::get<0>(adaptive_max_pool3d(volumes, {3, 8, 4})),
                    volumes.view({1, 17, 3, 4, 8, 2, 4, 4}).amax({3, 5, 7})));
}

TEST_P(Pooling, KernelsFillAChannelsLastResult) {
  const Tensor x = integers({2, 70, 9, 8});
  const auto expect_filled = [&](const auto& op) {
    const Tensor wanted = call(op, x);
    for (const Tensor& in : {x, channels_last(x)}) {
      const Tensor out = channels_last(zeros_like(wanted));
      kernels::run_kernel(*detail::declared<std::decay_t<decltype(op)>>, &op, {&in, 1}, {&out, 1});
      EXPECT_TRUE(equal(out, wanted)) << op.schema;
    }
  };
  expect_filled(ops::MaxPool2d{3, 2, 1, 1, false});
  expect_filled(ops::AvgPool2d{3, 2, 1, false, false, {}});
  expect_filled(ops::AdaptiveAvgPool2d{{4, 3}});
}

TEST_P(Pooling, MeansHaveTheSameBitsAlongRowsAsAcrossPlanes) {
  const Tensor x = randn({1, 9, 4, 301});
  const auto pooled = [](const Tensor& in) { return avg_pool2d(in, 3, 2, 1, true, false); };
  EXPECT_TRUE(equal(pooled(x), pooled(channels_last(x))));
}

TEST_P(Pooling, NanWinsItsWindow) {
  for (const int64_t planes : {1, 20}) {
    const Tensor x = tensor({kNan, 5.0, 1.0, kNan, 1.0, 2.0, 0.0, 0.0}).repeat({1, planes, 8});
    const auto [values, places] = max_pool1d_with_indices(x, 4);
    EXPECT_THAT(values[0][-1].narrow(0, 0, 2), HasValues({kNan, 2}));
    EXPECT_THAT(places[0][-1].narrow(0, 0, 2), HasValues({3, 5}));
    EXPECT_THAT(std::get<1>(adaptive_max_pool1d(x, 16))[0][-1].narrow(0, 0, 2), HasValues({0, 5}));
  }
}

TEST(AveragePool, LargeWindowKeepsItsDigits) {
  const Tensor x = full({1, 600, 507}, 0.3);
  EXPECT_THAT(avg_pool2d(x, {600, 500}, 1).narrow(2, 0, 2), HasValues({0.3, 0.3}, 1e-7));
  EXPECT_THAT(adaptive_avg_pool2d(x, {1, 2}), HasValues({0.3, 0.3}, 1e-7));
}

TEST(AveragePool, CountsPaddingOnlyIfAsked) {
  const Tensor x = tensor({6.0, 12.0, 18.0, 24.0}).view({1, 1, 4});
  EXPECT_THAT(avg_pool1d(x, 3, 2, 1, false, true), HasValues({6, 18}));
  EXPECT_THAT(avg_pool1d(x, 3, 2, 1, false, false), HasValues({9, 18}));
}

TEST(AveragePool, BackwardAddsTheSharesOfOverlappingWindows) {
  const Tensor x = zeros({1, 2, 3}).requires_grad_();
  adaptive_avg_pool2d(x, {1, 2}).backward(tensor({4.0, 8.0}).view({1, 1, 2}));
  EXPECT_THAT(x.grad(), HasValues({1, 3, 2, 1, 3, 2}));
}

}  // namespace
}  // namespace limpid::test
