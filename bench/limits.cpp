// Each kernel's share of what one core can do: its arithmetic peak, or the speed at which it
// streams as much memory.
#include <fmt/core.h>
#include <limpid/limpid.h>

#include <cstring>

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

void print_row(std::string_view name, double time, double limit, std::string_view kind) {
  fmt::print("| {} | {:.0f} µs | {:.0f}% of {} |\n", name, time * 1e6, 100 * limit / time, kind);
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print(
      "One core peaks at {:.0f} GFLOP/s.\n\n| kernel | time | share |\n| --- | --- | --- |\n",
      peak_flops() / 1e9);
  const auto product = [&](std::string_view name, const Tensor& a, const Tensor& b) {
    print_row(name, best_seconds([&] { matmul(a, b); }), 2.0 * a.numel() * b.size(1) / peak_flops(),
              "the peak");
  };
  const Tensor x = randn({1024, 1024}), y = randn({1024, 1024}), row = randn({1024});
  product("matmul 512", randn({512, 512}), randn({512, 512}));
  product("matmul 1024", x, y);
  product("matmul 1001 x 777 x 1023", randn({1001, 777}), randn({777, 1023}));
  product("matmul 1024, left transposed", x.t(), y);
  product("matmul 1024, right transposed", x, y.t());

  const auto stream = [&](std::string_view name, int reads, bool writes,
                          const std::function<void()>& work) {
    print_row(name, best_seconds(work), streaming_seconds(x.numel(), reads, writes), "streaming");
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
  for (const DType dtype : {kFloat32, kBFloat16, kFloat16}) {
    const Tensor weights = randn({50257, 768}).to(dtype), state = randn({1, 768}).to(dtype);
    print_row(fmt::format("a token's logits, {}", name(dtype)),
              best_seconds([&] { linear(state, weights); }),
              streaming_seconds(weights.nbytes() / 4, 1, false), "streaming");
  }
}
