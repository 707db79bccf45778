// Each kernel's share of what one core can do: its arithmetic peak, the speed at which it streams
// as much memory, or that of a loop written for the one job.
#include <fmt/core.h>
#include <limpid/graph/compile.h>
#include <limpid/limpid.h>

#include <cmath>

#include "stopwatch.h"

namespace {

using namespace limpid;
using bench::best_seconds;

#ifdef __AVX512F__
using Vector [[gnu::vector_size(64)]] = float;
#else
using Vector [[gnu::vector_size(32)]] = float;
#endif
constexpr int kLanes = sizeof(Vector) / sizeof(float);

// Results go here so that they are computed.
volatile float sink = 1;

double peak_flops() {
  constexpr int kChains = 12, kRounds = 100'000;
  return 2.0 * kLanes * kChains * kRounds / best_seconds([] {
           const Vector factor = Vector{} + sink * 0.5F;
           Vector chains[kChains];
           for (Vector& chain : chains) chain = Vector{} + sink;
           for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 12
             for (Vector& chain : chains) chain = chain * factor + factor;
           }
           for (const Vector& chain : chains) sink = chain[0] > 0 ? 1 : 0;
         });
}

// The time of the plainest loop that reads and writes so many tensors of this size.
double streaming_seconds(int64_t count, int reads, bool writes) {
  const Tensor a = ones({count}), b = ones({count}), c = ones({count});
  const auto *first = static_cast<const Vector*>(a.data_ptr()),
             *second = static_cast<const Vector*>(b.data_ptr());
  auto* out = static_cast<Vector*>(c.data_ptr());
  return best_seconds([&] {
    Vector even{}, odd{};
    for (int64_t i = 0; !writes && i < count / kLanes; i += 2)
      even += first[i], odd += first[i + 1];
    for (int64_t i = 0; writes && reads == 1 && i < count / kLanes; ++i) out[i] = first[i] + 1;
    for (int64_t i = 0; reads == 2 && i < count / kLanes; ++i) out[i] = first[i] + second[i];
    sink = (even + odd)[0] >= 0 ? 1 : 0;
  });
}

// The loops below do by hand what a compiled function does, in as few passes as it may take.

// Adam's step on parameters, gradients and the two moments.
void adam_by_hand(const std::vector<Tensor>& state) {
  float* __restrict param = state[0].data_ptr<float>();
  float* __restrict mean = state[2].data_ptr<float>();
  float* __restrict square = state[3].data_ptr<float>();
  const float* __restrict grad = state[1].data_ptr<float>();
  const int64_t count = state[0].numel();
#pragma omp simd simdlen(kLanes)
  for (int64_t i = 0; i < count; ++i) {
    // Loads come first: the arrays are aligned alike, so one would wait for a store before it.
    const float g = grad[i], p = param[i], m = mean[i] * 0.9F + 0.1F * g;
    const float s = square[i] * 0.999F + 0.001F * g * g;
    mean[i] = m;
    square[i] = s;
    param[i] = p - 0.001F * m / (std::sqrt(s) / 0.3F + 1e-8F);
  }
}

void adam(const std::vector<Tensor>& state) {
  const Tensor &param = state[0], &grad = state[1], &mean = state[2], &square = state[3];
  mean.mul_(0.9).add_(grad, 0.1);
  square.mul_(0.999).addcmul_(grad, grad, 0.001);
  param.addcdiv_(mean, square.sqrt().div_(0.3).add_(1e-8), -0.001);
}

constexpr int64_t kSide = 512;

// A step of the heat equation. No cell may change before its neighbours have read it.
void stencil_by_hand(float* grid, float* change) {
  for (int64_t row = kSide; row < kSide * (kSide - 1); row += kSide) {
#pragma omp simd simdlen(kLanes)
    for (int64_t i = row + 1; i < row + kSide + 1; ++i) {
      change[i - 1] = grid[i - kSide] + grid[i + kSide] + grid[i - 1] + grid[i + 1] - 4 * grid[i];
    }
  }
#pragma omp simd simdlen(kLanes)
  for (int64_t i = kSide + 1; i < kSide * (kSide - 1) + 1; ++i) grid[i] += 0.2F * change[i - 1];
}

void stencil(const Tensor& grid) {
  const auto shifted = [&](int64_t down, int64_t right) {
    return grid.slice(0, 1 + down, kSide - 1 + down).slice(1, 1 + right, kSide - 1 + right);
  };
  const Tensor change = shifted(-1, 0) + shifted(1, 0);
  shifted(0, 0).add_(change.add_(shifted(0, -1)).add_(shifted(0, 1)).sub_(shifted(0, 0), 4), 0.2);
}

void add_column_and_diagonal_by_hand(const float* grid, float* total) {
  for (int64_t i = 0; i < kSide; ++i) total[i] += grid[i * kSide];
  for (int64_t i = 0; i < kSide; ++i) total[i] += grid[i * (kSide + 1)];
}

// The two take turns, and each one's quickest counts.
void print_row(std::string_view name, const std::function<void()>& work,
               const std::function<double()>& limit_seconds, std::string_view kind) {
  double time = INFINITY, limit = INFINITY;
  for (int turn = 0; turn < 5; ++turn) {
    time = std::min(time, best_seconds(work));
    limit = std::min(limit, limit_seconds());
  }
  fmt::print("| {} | {:.{}f} µs | {:.0f}% of {} |\n", name, time * 1e6, time < 1e-5 ? 1 : 0,
             100 * limit / time, kind);
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print(
      "One core peaks at {:.0f} GFLOP/s.\n\n| kernel | time | share |\n| --- | --- | --- |\n",
      peak_flops() / 1e9);
  const auto product = [&](std::string_view name, const Tensor& a, const Tensor& b) {
    print_row(
        name, [&] { matmul(a, b); }, [&] { return 2.0 * a.numel() * b.size(1) / peak_flops(); },
        "the peak");
  };
  const Tensor x = randn({1024, 1024}), y = randn({1024, 1024}), row = randn({1024});
  product("matmul 512", randn({512, 512}), randn({512, 512}));
  product("matmul 1024", x, y);
  product("matmul 1001 x 777 x 1023", randn({1001, 777}), randn({777, 1023}));
  product("matmul 1024, left transposed", x.t(), y);
  product("matmul 1024, right transposed", x, y.t());

  // Winograd's transform leaves 16 of 36 multiplications of a 3 x 3 filter with a stride of 1.
  const auto convolution = [](int64_t ins, int64_t outs, int64_t side, int64_t taps,
                              int64_t stride) {
    const Tensor image = randn({1, ins, side, side}).contiguous(MemoryFormat::ChannelsLast),
                 filters = randn({outs, ins, taps, taps});
    const auto layer = compile([&](const Tensor& in) {
      return conv2d(in, filters, {}, stride, taps / 2).relu().mean({2, 3});
    });
    const int64_t pixels = (side / stride) * (side / stride);
    const double flops =
        2.0 * filters.numel() * pixels * (taps == 3 && stride == 1 ? 16.0 / 36 : 1);
    print_row(
        fmt::format("conv2d {0} x {0}, stride {1}, {2} to {3} channels of {4} x {4}, compiled",
                    taps, stride, ins, outs, side),
        [&] { layer(image); }, [&] { return flops / peak_flops(); }, "the peak");
  };
  convolution(3, 64, 224, 7, 2);
  convolution(64, 256, 56, 1, 1);
  convolution(64, 64, 56, 3, 1);
  convolution(512, 512, 7, 3, 1);

  const auto stream = [&](std::string_view name, int reads, bool writes,
                          const std::function<void()>& work) {
    print_row(
        name, work, [&] { return streaming_seconds(x.numel(), reads, writes); }, "streaming");
  };
  stream("add", 2, true, [&] { x + y; });
  stream("add, broadcast", 1, true, [&] { x + row; });
  stream("add, transposed", 2, true, [&] { x + y.t(); });
  stream("copy, transposed", 1, true, [&] { x.t().contiguous(); });
  stream("exp", 1, true, [&] { x.exp(); });
  stream("gelu", 1, true, [&] { gelu(x); });
  stream("softmax", 1, true, [&] { x.softmax(-1); });
  stream("layer_norm", 1, true, [&] { layer_norm(x, {1024}, row, row); });
  stream("sum of rows", 1, false, [&] { x.sum(1); });
  stream("sum of columns", 1, false, [&] { x.sum(0); });
  const auto by_hand = [](std::string_view name, const std::function<void()>& work,
                          const std::function<void()>& loop) {
    print_row(
        name, work, [&] { return best_seconds(loop); }, "a loop written for it");
  };
  // The loops have tensors of their own, since `compile` fuses nothing that a pointer has reached.
  const auto new_state = [&] { return std::vector{x.clone(), y.clone(), x.clone(), x.abs()}; };
  const std::vector<Tensor> state = new_state(), own_state = new_state();
  const Tensor grid = rand({kSide, kSide}), own_grid = rand({kSide + 1, kSide}),
               spare = zeros({kSide, kSide}), total = zeros({kSide});
  const Tensor column = grid.select(1, 0), diagonal = grid.diagonal();
  const auto compiled_adam = compile(adam);
  const auto compiled_stencil = compile(stencil);
  by_hand(
      "Adam's step, compiled", [&] { compiled_adam(state); }, [&] { adam_by_hand(own_state); });
  by_hand(
      "a stencil on 512 x 512, compiled", [&] { compiled_stencil(grid); },
      [&] { stencil_by_hand(own_grid.data_ptr<float>(), spare.data_ptr<float>()); });
  by_hand(
      "adding its column and its diagonal", [&] { total.add_(column).add_(diagonal); },
      [&] {
        add_column_and_diagonal_by_hand(own_grid.data_ptr<float>(), total.data_ptr<float>());
      });

  for (const DType dtype : {kFloat32, kBFloat16, kFloat16}) {
    const Tensor weights = randn({50257, 768}).to(dtype), state = randn({1, 768}).to(dtype);
    print_row(
        fmt::format("a token's logits, {}", name(dtype)), [&] { linear(state, weights); },
        [&] { return streaming_seconds(weights.nbytes() / 4, 1, false); }, "streaming");
  }
}
