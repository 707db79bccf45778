// Products and convolution on raw memory, against plain loops, at every level.
// The data are small integers unless a test says otherwise, so every order of summation is exact.

#include <limpid/kernels/threads.h>
#include "kernels/matmul/gemm.h"
#include "kernels/nn/conv.h"

#include <gtest/gtest.h>
#include <kernels/every_level.h>

#include <array>
#include <cmath>
#include <limits>
#include <vector>

namespace limpid::kernels {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Integers in [-4, 4], divided by `divisor`.
template <class T>
std::vector<T> numbers(int64_t count, std::uint32_t seed, float divisor = 1) {
  std::vector<T> values(count);
  for (T& value : values) {
    seed = seed * 1664525U + 1013904223U;
    value = static_cast<T>((static_cast<int>(seed >> 16) % 9 - 4) / divisor);
  }
  return values;
}

template <class T, class From>
std::vector<T> as(const std::vector<From>& values) {
  return {values.begin(), values.end()};
}

using ProductLoops = EveryLevel;
INSTANTIATE_TEST_SUITE_P(, ProductLoops, available_levels(), level_name);

// ---- Products ----------------------------------------------------------------------------------

enum class Order { Rows, Columns, Gaps };

template <class T>
Matrix laid_out(const std::vector<T>& data, int64_t rows, int64_t cols, Order order) {
  if (order == Order::Gaps) return {data.data(), 2 * cols, 2};
  return order == Order::Rows ? Matrix(data.data(), cols) : Matrix(data.data(), 1, rows);
}

// Checks 2 * a * b + 3 * addend, and that the column after the result is left alone.
template <class Element, class Sum>
void check_product(int64_t rows, int64_t cols, int64_t depth, Order a_order, Order b_order) {
  const auto a = numbers<Element>(2 * rows * depth, 1), b = numbers<Element>(2 * depth * cols, 2);
  const auto addends = numbers<Sum>(rows * cols, 3);
  const int64_t kind = (rows + cols + depth) % 3;
  const Matrix addend(addends.data(), kind == 0 ? cols : kind - 1, kind != 2);
  const int64_t stride = cols == 1 ? 1 : cols + 1;
  std::vector<Sum> out(rows * stride, 7), expected = out;
  const Product<Sum> p{rows,
                       cols,
                       depth,
                       laid_out(a, rows, depth, a_order),
                       laid_out(b, depth, cols, b_order),
                       out.data(),
                       stride,
                       2,
                       3,
                       addend};
  const auto wide_a = as<double>(a), wide_b = as<double>(b);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < cols; ++j) {
      const double *x = wide_a.data(), *y = wide_b.data();
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum +=
            x[i * p.a.row_stride + k * p.a.col_stride] * y[j * p.b.col_stride + k * p.b.row_stride];
      expected[i * stride + j] =
          2 * sum + 3 * addends[i * addend.row_stride + j * addend.col_stride];
    }
  }
  gemm(p);
  EXPECT_EQ(out, expected) << rows << " x " << cols << " x " << depth << ", orders "
                           << static_cast<int>(a_order) << static_cast<int>(b_order);
}

template <class Element, class Sum>
void check_products() {
  constexpr std::array<int64_t, 3> kShapes[]{
      {1, 1, 1},    {1, 1, 4200},  {1, 131, 67}, {3, 70, 19},  {37, 1, 40},
      {5, 7, 0},    {7, 16, 9},    {13, 33, 5},  {9, 21, 530}, {53, 75, 90},
      {16, 64, 64}, {14, 1100, 3}, {270, 5, 20}, {15, 18, 700}};
  for (const auto& [rows, cols, depth] : kShapes) {
    for (const Order a : {Order::Rows, Order::Columns, Order::Gaps}) {
      for (const Order b : {Order::Rows, Order::Columns, Order::Gaps}) {
        check_product<Element, Sum>(rows, cols, depth, a, b);
      }
    }
  }
}

TEST_P(ProductLoops, FloatProductsMatchPlainLoops) { check_products<float, float>(); }
TEST_P(ProductLoops, HalfProductsMatchPlainLoops) { check_products<Half, float>(); }
TEST_P(ProductLoops, BFloat16ProductsMatchPlainLoops) { check_products<BFloat16, float>(); }
TEST_P(ProductLoops, DoubleProductsMatchPlainLoops) { check_products<double, double>(); }
TEST_P(ProductLoops, IntegerProductsMatchPlainLoops) { check_products<int64_t, int64_t>(); }

TEST_P(ProductLoops, NarrowProductsOfEveryWidthMatchPlainLoops) {
  for (int64_t cols = 1; cols <= 16; ++cols) {
    for (const Order order : {Order::Rows, Order::Columns}) {
      check_product<float, float>(cols + 2, cols, 3, order, order);
      check_product<double, double>(6, cols, 17, order, order);
    }
  }
  check_product<float, float>(1100, 3, 2, Order::Rows, Order::Rows);
}

TEST_P(ProductLoops, HalfWeightsKeepTheirInfinities) {
  const std::vector<Half> weights(32, Half(kInfinity));
  const float one = 1;
  std::vector<float> out(32);
  gemm(Product<float>{1, 32, 1, Matrix(&one, 1), Matrix(weights.data(), 32), out.data(), 32});
  EXPECT_EQ(out, std::vector<float>(32, kInfinity));
}

TEST_P(ProductLoops, EpilogueSeesEachFinishedElementOnce) {
  for (const auto& [rows, cols] : {std::array<int64_t, 2>{1, 300}, {300, 1}, {100, 150}}) {
    const auto a = numbers<float>(rows * 600, 1), b = numbers<float>(600 * cols, 2);
    std::vector<float> out(rows * cols);
    Product<float> p{rows,       cols, 600, Matrix(a.data(), 600), Matrix(b.data(), cols),
                     out.data(), cols};
    gemm(p);
    std::vector<float> expected = out;
    for (float& value : expected) value = 2 * value + 1;
    const auto change = [&](int64_t top, int64_t left, int64_t height, int64_t width) {
      for (int64_t n = 0; n < height * width; ++n) {
        float& value = out[(top + n / width) * p.cols + left + n % width];
        value = 2 * value + 1;
      }
    };
    const Epilogue epilogue = change;
    p.epilogue = &epilogue;
    gemm(p);
    EXPECT_EQ(out, expected);
  }
}

template <class Compute>
void expect_same_on_any_threads(const Compute& compute) {
  const int before = get_num_threads();
  set_num_threads(1);
  const auto alone = compute();
  for (const int threads : {2, 3, 7}) {
    set_num_threads(threads);
    EXPECT_EQ(compute(), alone) << threads << " threads";
  }
  set_num_threads(before);
}

TEST_P(ProductLoops, RoundingOfProductsDoesNotDependOnThreads) {
  constexpr std::array<int64_t, 3> kShapes[]{
      {1, 1001, 771}, {3, 517, 603}, {131, 150, 601}, {400, 21, 99}};
  for (const auto& shape : kShapes) {
    const int64_t rows = shape[0], cols = shape[1], depth = shape[2];
    const auto a = numbers<float>(rows * depth, 1, 7), b = numbers<float>(depth * cols, 2, 3);
    for (const Order order : {Order::Rows, Order::Columns}) {
      expect_same_on_any_threads([&] {
        std::vector<float> out(rows * cols, 0.1F);
        gemm(Product<float>{rows, cols, depth, Matrix(a.data(), depth),
                            laid_out(b, depth, cols, order), out.data(), cols, 0.3F, 0.7F,
                            Matrix(out.data(), cols)});
        return out;
      });
    }
  }
}

// ---- Convolution -------------------------------------------------------------------------------

Axis axis(int64_t in, int64_t taps, int64_t stride, int64_t padding, int64_t dilation = 1) {
  const int64_t out = (in + 2 * padding - dilation * (taps - 1) - 1) / stride + 1;
  return {in, out, taps, stride, padding, dilation};
}

// Calls `body(output, input, tap)` with places in one plane, for each tap that falls on the input.
template <class Body>
void for_each_tap(const Window& w, const Body& body) {
  for (int64_t output = 0; output < w.y.out * w.x.out; ++output) {
    for (int64_t tap = 0; tap < w.y.taps * w.x.taps; ++tap) {
      const int64_t y = output / w.x.out * w.y.stride + tap / w.x.taps * w.y.dilation - w.y.padding;
      const int64_t x = output % w.x.out * w.x.stride + tap % w.x.taps * w.x.dilation - w.x.padding;
      if (y >= 0 && y < w.y.in && x >= 0 && x < w.x.in) body(output, y * w.x.in + x, tap);
    }
  }
}

template <class T>
struct ConvolutionData {
  Convolution c;
  float divisor = 1;
  int64_t channels = c.groups * c.out_channels;
  std::vector<T> input = numbers<T>(c.batch * c.groups * c.in_channels * c.in_pixels(), 1, divisor),
                 filters = numbers<T>(channels * c.depth(), 2, divisor),
                 bias = numbers<T>(channels, 3, divisor),
                 grad = numbers<T>(c.batch * channels * c.out_pixels(), 4, divisor);

  // The output, the input's gradient and the filters' gradient.
  using Results = std::array<std::vector<T>, 3>;

  Results by_kernels() const {
    Results results{grad, input, filters};
    convolve(c, input.data(), filters.data(), bias.data(), results[0].data());
    convolve_backward_input(c, grad.data(), filters.data(), results[1].data());
    convolve_backward_filters(c, grad.data(), input.data(), results[2].data());
    return results;
  }

  Results by_loops() const {
    Results results{grad, std::vector<T>(input.size()), std::vector<T>(filters.size())};
    const int64_t outputs = c.out_pixels(), inputs = c.in_pixels(), taps = c.taps();
    T *out = results[0].data(), *input_grad = results[1].data(), *filters_grad = results[2].data();
    const T *x = input.data(), *w = filters.data(), *g = grad.data();
    for (int64_t plane = 0; plane < c.batch * channels; ++plane) {
      std::fill_n(out + plane * outputs, outputs, bias[plane % channels]);
      for_each_tap(c.window, [&](int64_t output, int64_t place, int64_t tap) {
        const int64_t o = plane * outputs + output;
        int64_t i = plane / c.out_channels * c.in_channels * inputs + place;
        int64_t f = plane % channels * c.depth() + tap;
        for (int64_t channel = 0; channel < c.in_channels; ++channel, i += inputs, f += taps) {
          out[o] += x[i] * w[f];
          input_grad[i] += g[o] * w[f];
          filters_grad[f] += g[o] * x[i];
        }
      });
    }
    return results;
  }
};

std::vector<Convolution> convolutions() {
  return {
      {2, 1, 3, 8, {axis(23, 7, 2, 3), axis(45, 7, 2, 3)}},
      {1, 2, 2, 3, {axis(9, 2, 3, 4, 2), axis(20, 3, 3, 1, 4)}},
      {1, 1, 2, 3, {axis(6, 2, 1, 3), axis(5, 1, 1, 2)}},         // more padding than taps
      {1, 1, 80, 7, {axis(5, 3, 2, 1), axis(5, 3, 1, 1)}},        // summed in two blocks
      {1, 1, 30, 2, {axis(40, 3, 1, 1), axis(19, 3, 1, 1)}},      // several bands
      {19, 1, 2, 2, {axis(3, 3, 1, 0), axis(3, 3, 1, 0)}},        // parts of a batch
      {2, 5, 1, 2, {axis(7, 3, 1, 1), axis(37, 3, 1, 1)}},        // depthwise
      {1, 3, 1, 1, {axis(9, 5, 2, 2), axis(41, 5, 2, 2)}},        // depthwise
      {3, 7, 1, 1, {axis(8, 3, 2, 1), axis(9, 3, 2, 1)}},         // thin, a vector and a part
      {1, 8, 3, 1, {axis(5, 2, 1, 3, 2), axis(4, 5, 3, 2)}},      // thin, three channels
      {9, 1, 2, 2, {axis(1, 1, 1, 0), axis(131, 3, 1, 1)}},       // thin, a row in two pieces
      {1, 9, 1, 1, {axis(6, 2, 1, 4), axis(19, 2, 1, 4)}},        // thin, windows on padding alone
      {1, 9, 1, 4, {axis(6, 2, 3, 9, 12), axis(9, 7, 1, 3)}},     // thin, windows around the image
      {1, 9, 7, 1, {axis(6, 3, 1, 2, 2), axis(19, 3, 1, 2, 2)}},  // thin only forwards
      {2, 2, 5, 7, {axis(6, 1, 1, 0), axis(7, 1, 1, 0)}},         // pointwise
      {1, 1, 5, 7, {axis(6, 1, 2, 0), axis(37, 1, 2, 0)}},        // skips columns
      {1, 1, 19, 17, {axis(7, 3, 1, 1), axis(7, 3, 1, 1)}},       // Winograd, odd edges
      {3, 1, 16, 16, {axis(7, 3, 1, 0), axis(35, 3, 1, 2)}},      // Winograd, filters kept
      {2, 1, 0, 3, {axis(4, 3, 1, 1), axis(4, 3, 1, 1)}},         // no terms
  };
}

TEST_P(ProductLoops, ConvolutionAndItsGradientsMatchPlainLoops) {
  int index = 0;
  for (const Convolution& shape : convolutions()) {
    const ConvolutionData<float> floats{shape};
    const auto expected = floats.by_loops(), got = floats.by_kernels();
    const auto doubles = ConvolutionData<double>{shape}.by_kernels();
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(got[i], expected[i]) << "shape " << index << ", result " << i;
      EXPECT_EQ(as<float>(doubles[i]), expected[i]) << "shape " << index << ", result " << i;
    }
    ++index;
  }
}

TEST_P(ProductLoops, InfinityInAnImageStaysInItsWindows) {
  ConvolutionData<float> data{{1, 1, 16, 16, {axis(8, 3, 1, 1), axis(8, 3, 1, 1)}}};
  for (float& weight : data.filters) weight = std::abs(weight) + 1;
  data.input[3 * 8 + 4] = kInfinity;
  EXPECT_EQ(data.by_kernels()[0], data.by_loops()[0]);
}

TEST_P(ProductLoops, RoundingOfConvolutionDoesNotDependOnThreads) {
  for (const int64_t stride : {1, 2}) {
    for (const int64_t batch : {1, 5}) {
      const Axis side = axis(21, 3, stride, 1);
      const ConvolutionData<float> data{{batch, 1, 24, 31, {side, side}}, 7};
      expect_same_on_any_threads([&] { return data.by_kernels(); });
    }
  }
  const ConvolutionData<float> thin{{3, 23, 1, 1, {axis(31, 3, 1, 1), axis(31, 3, 1, 1)}}, 7};
  expect_same_on_any_threads([&] { return thin.by_kernels(); });
}

}  // namespace
}  // namespace limpid::kernels
