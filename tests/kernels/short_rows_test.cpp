// Kernels that choose a way by the length of a row: batches of small products, resampling, shared
// columns and sorting. Each is compared with a plainer way, on both sides of each choice.
#include <limpid/graph/compile.h>
#include <limpid/ops/resampling.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/every_level.h"
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Tensors = std::vector<Tensor>;
using ShortRows = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, ShortRows, kernels::available_levels(), kernels::level_name);

// Every order of summing these is exact.
Tensor small_integers(const Dims& sizes, DType dtype = kFloat32) {
  return randint(-4, 5, sizes).to(dtype);
}

TEST_P(ShortRows, BatchesOfSmallProductsAreSumsOfProducts) {
  for (const Dims& shape : std::vector<Dims>{{4, 4, 4},
                                             {3, 3, 1},
                                             {1, 37, 1},
                                             {4, 16, 1},
                                             {2, 1, 2},
                                             {1, 20, 9},
                                             {5, 7, 17},
                                             {6, 64, 32},
                                             {70, 3, 3}}) {
    for (const DType dtype : {kFloat32, kFloat64}) {
      const Tensor a = small_integers({3, 1, shape[0], shape[1]}, dtype),
                   b = small_integers({5, shape[1], shape[2]}, dtype);
      const Tensor expected = (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2);
      EXPECT_TRUE(matmul(a, b).equal(expected)) << shape;
      const Tensor x = randn_like(a), y = randn_like(b);
      EXPECT_TRUE(matmul(x.mT().contiguous().mT(), y.mT().contiguous().mT()).equal(matmul(x, y)))
          << shape;
    }
  }
}

// Threads cut a product into strips of rows, of which the last may be short.
TEST_P(ShortRows, ARowOfANarrowProductHasTheSameBitsInAnyStrip) {
  for (const int64_t depth : {16, 20, 24}) {
    const Tensor a = randn({4, depth}).repeat({129, 1}), result = mm(a, randn({depth, 1}));
    EXPECT_TRUE(result.slice(0, -4).equal(result.slice(0, 0, 4))) << depth;
  }
}

TEST_P(ShortRows, ANumberForEachRowActsAsItsCopiesDo) {
  const auto scaled = compile([](const Tensor& x, const Tensor& scale) { return x * scale; });
  for (const int64_t width : {15, 16, 17, 49, 1030, 4096, 4097}) {
    const Tensor x = randn({3, 7, width + 1}).narrow(2, 1, width), scale = randn({7, 1}),
                 shift = randn({3, 7, 1}), copies = scale.expand_as(x).contiguous();
    EXPECT_TRUE(addcmul(shift, x, scale, 2).equal(addcmul(shift + zeros_like(x), x, copies, 2)));
    EXPECT_TRUE(x.clone().div_(scale).equal(x / copies)) << width;
    EXPECT_TRUE(
        (x.to(kBFloat16) * scale.to(kFloat16)).equal(x.to(kBFloat16) * copies.to(kFloat16)));
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(scaled(x, scale).equal(x * copies)) << width;
  }
}

// The operands run through the 16-bit patterns. The longer rows end just after a thread's share of
// them.
TEST_P(ShortRows, SixteenBitFloatsAreComputedInFloat32AndRoundedOnce) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    for (const int64_t width : {15, 16, 49, 8192 + 15, 8192 + 16}) {
      const Tensor bits = arange((65536 / width + 1) * (width + 1));
      const Tensor x = bits.to(kInt16).view(dtype).view({-1, width + 1}).narrow(1, 1, width);
      for (const Tensor& y : {randn_like(x), randn({x.size(0), 1}).to(dtype)}) {
        const Tensor wanted = (x.to(kFloat32) + 3 * y.to(kFloat32)).to(dtype);
        EXPECT_TRUE(x.clone().add_(y, 3).allclose(wanted, 0, 0, true)) << dtype << width;
        EXPECT_TRUE(x.add(y, 3).allclose(wanted, 0, 0, true)) << dtype << width;
      }
    }
  }
}

TEST_P(ShortRows, DepthwiseConvolutionReadsChannelsLastWhereItLies) {
  for (const int64_t channels : {3, 21, 32}) {
    const Tensor x = randn({3, 5, 6, channels}).movedim(3, 1),
                 weight = randn({2 * channels, 1, 3, 3});
    const auto convolved = [&](const Tensor& images) {
      return conv2d(images, weight, {}, 1, 1, 1, channels);
    };
    EXPECT_TRUE(convolved(x).equal(convolved(x.contiguous())));
    EXPECT_TRUE(convolved(x[1]).equal(convolved(x[1].contiguous())));
  }
}

TEST_P(ShortRows, ResamplingAndItsGradientAreTheirDecompositions) {
  for (const Dims& sizes :
       std::vector<Dims>{{1, 9, 1}, {35, 9, 1}, {17, 5, 3}, {2, 5, 8}, {2, 4, 39}}) {
    for (const int64_t taps : {2, 5}) {
      const DType dtype = taps == 2 ? kFloat32 : kFloat64;
      const Tensor index = randint(0, sizes[1], {11, taps}),
                   weight = small_integers({11, taps}, dtype);
      const Tensor x = small_integers(sizes, dtype), y = call(ops::Resample{}, x, index, weight);
      EXPECT_TRUE(y.equal(ops::Resample{}.decompose(Tensors{x, index, weight}))) << sizes;
      const ops::ResampleBackward back{sizes[1]};
      EXPECT_TRUE(call(back, y, index, weight).equal(back.decompose(Tensors{y, index, weight})))
          << sizes;
    }
  }
}

TEST_P(ShortRows, GridSamplingIsItsDecompositionInEveryMode) {
  for (const Dims& sizes : std::vector<Dims>{{2, 9, 5, 7}, {1, 3, 1, 4}, {2, 2, 3, 4, 5}}) {
    const int64_t rank = std::ssize(sizes) - 2;
    const Tensor x = randn(sizes),
                 grid =
                     randn(rank == 2 ? Dims{sizes[0], 5, 29, 2} : Dims{sizes[0], 1, 5, 7, 3}) * 1.5;
    x.flatten()[0].fill_(HUGE_VAL);  // What lies outside must not be taken from here.
    grid.flatten().slice(0, 0, 6).copy_(
        tensor(std::vector<double>{NAN, 0, -1, 1, HUGE_VAL, -1e30}));
    for (int64_t mode = 0; mode < (rank == 2 ? 18 : 12); ++mode) {
      const ops::GridSample op{mode / 6, mode % 3, mode % 2 == 0};
      EXPECT_TRUE(allclose(call(op, x, grid), op.decompose(Tensors{x, grid}), 1e-5, 1e-5, true))
          << sizes << " in mode " << mode;
    }
  }
}

TEST(GridSampling, GradientsMatchFiniteDifferencesInEveryMode) {
  const Tensor x = randn({1, 2, 3, 4}, kFloat64).requires_grad_();
  const Tensor grid = (randn({1, 2, 3, 2}, kFloat64) * 1.5).requires_grad_(),
               weights = randn({1, 2, 2, 3}, kFloat64);
  for (int64_t mode = 0; mode < 18; ++mode) {
    const auto total = [&](const Tensor& image, const Tensor& points) {
      return (grid_sampler(image, points, mode / 6, mode % 3, mode % 2 == 0) * weights).sum();
    };
    const Tensor dx = randn_like(x) * 1e-7, dgrid = randn_like(grid) * 1e-7;
    const Tensors gradients = autograd::grad({total(x, grid)}, {x, grid});
    const Tensor predicted = (gradients[0] * dx).sum() + (gradients[1] * dgrid).sum();
    const Tensor actual = (total(x + dx, grid + dgrid) - total(x - dx, grid - dgrid)) / 2;
    EXPECT_NEAR(predicted.item<double>(), actual.item<double>(), 1e-13) << "mode " << mode;
  }
}

TEST(IndexSelect, ColumnsThatRowsShareAreReadInRunsOrOneByOne) {
  const Tensor x = small_integers({2, 19, 41}).slice(1, 0, 18);
  for (const Tensor& index :
       {randint(0, 41, {23}), arange(-2, 43).clamp(0, 40), arange(41).roll(5, 0)}) {
    EXPECT_TRUE(x.index_select(2, index).equal(x.mT().contiguous().index_select(1, index).mT()));
  }
}

TEST(Sort, EveryWayGivesTheStableOrder) {
  for (const int64_t length : {32, 33, 300, 2500}) {
    for (const DType dtype : {kFloat32, kFloat64, kInt64}) {
      const Tensor x =
          (dtype == kInt64 ? randint(-9, 9, {length}) * (INT64_MAX / 9) : randn({length}, dtype))
              .index_select(0, randint(0, length, {length}));
      if (dtype != kInt64)
        x.slice(0, 20, 26).copy_(
            tensor(std::vector<double>{NAN, 0.0, HUGE_VAL, -0.0, -NAN, -HUGE_VAL}));
      const std::vector<double> values = x.to_vector<double>();
      for (const bool largest : {false, true}) {
        std::vector<int64_t> order(length);
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
          const double a = values[largest ? j : i], b = values[largest ? i : j];
          return a < b || (std::isnan(b) && !std::isnan(a));
        });
        for (const int64_t k : {int64_t{1}, int64_t{5}, length / 20, length}) {
          EXPECT_TRUE(std::get<1>(x.topk(k, 0, largest)).equal(tensor(order).slice(0, 0, k)))
              << k << " of " << length << " " << dtype;
        }
      }
    }
  }
}

}  // namespace
}  // namespace limpid::test
