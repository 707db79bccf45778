#include <kernels/every_level.h>
#include <limpid/ops/pointwise.h>

#include <random>

#include "every_way.h"

namespace limpid::test {
namespace {

TEST(Fusion, AgreesWithEagerModeOverManyTilesAndWithEachPassOff) {
  const Function function = [](const Tensors& in) {
    const Tensor shared = (in[0] * in[1].t() + in[2]).tanh();
    in[0].slice(1, 1).add_(shared.slice(1, 0, -1), 0.5);
    const Tensor hidden = linear(shared.to(kFloat32), in[1].to(kFloat32), in[2].to(kFloat32));
    const Tensor halves = (shared.to(kFloat16) * 3 + 0.1).to(kFloat64);
    return Tensors{where(shared > 0.9, shared, in[0]), (hidden * 0.01).sigmoid(), halves};
  };
  const Tensors inputs{wave({300, 300}), wave({300, 300}, 1), wave({300}, 2)};
  for (int off = 0; off < 8; ++off) {
    const CompileOptions options{
        .simplify = (off & 1) == 0, .reinplace = (off & 2) == 0, .fuse = (off & 4) == 0};
    expect_same(observe(compile(function, options), inputs, false),
                observe(function, inputs, false));
  }
}

using Chains = kernels::EveryLevel;
INSTANTIATE_TEST_SUITE_P(, Chains, kernels::available_levels(), kernels::level_name);

// A NaN's sign and payload depend on the order of a sum's operands.
std::vector<int> bits_of(const Tensor& floats) {
  return floats.masked_fill(isnan(floats), NAN).view(kInt32).to_vector<int>();
}

TEST_P(Chains, GiveEagerModesBitsAtEveryLengthAndAlignment) {
  const Function function = [](const Tensors& in) {
    const Tensor &x = in[0], &y = in[1];
    const Tensor kept = x.mul_(0.9).add_(y, 0.1).neg().abs().sqrt().div(0.3).add(1.5, 0.7);
    y.addcmul_(kept, x, 0.3).addcdiv_(x, kept, -0.7).relu_();
    const Tensor gated =
        call(ops::ThresholdBackward{0.5},
             call(ops::SigmoidBackward{}, call(ops::TanhBackward{}, y, x), kept), x);
    return Tensors{kept, (gated * gated).pow(2).exp().rsqrt().reciprocal() / y, y - x, x, y};
  };
  const Tensor edges = tensor({0.F, -0.F, 1e-40F, 3e38F, INFINITY, -INFINITY, NAN});
  for (const int64_t count :
       {1, 7, 9, 15, 16, 17, 65, 127, 130, 241, 256, 257, 271, 510, 1025, 2100}) {
    const auto compiled = compile(function);
    for (const int64_t offset : {0, 1, 6, 15}) {
      const Tensor memory = randn({2, count + 40});
      memory.slice(1, 15, 22).copy_(edges);
      const auto seen = [&](const Function& run) {
        const Tensor x = memory[0].clone(), y = memory[1].clone();
        Tensors all = run({x.narrow(0, offset, count), y.narrow(0, 15, count)});
        all.insert(all.end(), {x, y});
        return bits_of(cat(all));
      };
      ASSERT_EQ(seen(compiled), seen(function)) << count << " from " << offset;
    }
  }
}

TEST_P(Chains, GiveEagerModesBitsForWhatRoundsOrChooses) {
  const Function function = [](const Tensors& in) {
    const Tensor x = -in[0], &y = in[1];
    return Tensors{x.floor(),      x.ceil(),       x.round(),      x.sign(),
                   x.maximum(y),   x.minimum(y),   x.clamp(-1, 0), x.clamp_min(0),
                   x.leaky_relu(), x.lerp(y, 0.3), x.lerp(y, 0.8), x.pow(3)};
  };
  const Tensor edges = tensor({0.F, -0.F, 0.3F, -0.5F, 1.5F, 2.5F, -3e38F, INFINITY, NAN});
  const Tensors pairs{edges.repeat({9}), edges.unsqueeze(1).repeat({1, 9}).flatten()};
  const auto compiled = compile(function);
  for (int call = 0; call < 3; ++call)
    EXPECT_EQ(bits_of(cat(compiled(pairs))), bits_of(cat(function(pairs))));
}

TEST_P(Chains, GiveEagerModesBitsInRandomPrograms) {
  using Step = Tensor (*)(const Tensor&, const Tensor&, const Tensor&);
  static constexpr Step kSteps[]{
      [](auto& x, auto& y, auto&) { return x + y; },
      [](auto& x, auto& y, auto&) { return x * y; },
      [](auto& x, auto& y, auto&) { return x / y[0]; },
      [](auto& x, auto&, auto&) { return x.clone(); },
      [](auto& x, auto&, auto&) { return x.tanh(); },
      [](auto& x, auto& y, auto& z) { return where(x > 0, y, z); },
      [](auto& x, auto& y, auto&) -> Tensor { return x.sub_(y, 0.5); },
      [](auto& x, auto& y, auto&) -> Tensor { return x.copy_(y); },
      [](auto& x, auto&, auto&) -> Tensor { return x.mul_(0.7); },
      [](auto& x, auto& y, auto& z) -> Tensor { return x.addcmul_(y, z, 0.1); },
      [](auto& x, auto& y, auto&) { return x.slice(1, 1).add_(y.slice(1, 0, -1)), x; }};
  for (unsigned seed = 0; seed < 150; ++seed) {
    const Function function = [seed](Tensors all) {
      std::mt19937 dice(seed);
      const auto any = [&] { return dice() % 2 == 0 ? all.back() : all[dice() % all.size()]; };
      for (int step = 0; step < 12; ++step) {
        const Tensor x = any(), y = any(), z = any();
        all.push_back(kSteps[dice() % std::size(kSteps)](x, y, z));
      }
      return Tensors{all[0], all[1], any(), all.back()};
    };
    const Tensor x = randn({3, 2 + seed * 7 % 400}), y = randn_like(x);
    const auto seen = [&](const Function& run) {
      return bits_of(cat(run({x.clone(), y.clone()})));
    };
    ASSERT_EQ(seen(compile(function, {.reinplace = seed % 3 > 0})), seen(function)) << seed;
  }
}

}  // namespace
}  // namespace limpid::test
