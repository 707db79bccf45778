// Gradients and optimisers of float16 and bfloat16 tensors work in float32.
#include <autograd/every_mode.h>

namespace limpid::test {
namespace {

using HalfPrecision = EveryMode;
INSTANTIATE_TEST_SUITE_P(, HalfPrecision, every_mode(), mode_name);

TEST_P(HalfPrecision, EveryUseOfARepeatedIndexCounts) {
  constexpr int64_t kUses = 4096;
  const Tensor ids = zeros(kUses, kInt64);
  const std::function<Tensor(const Tensor&)> reads[]{
      [&](const Tensor& table) { return embedding(table, ids); },
      [&](const Tensor& table) { return table.index_select(0, ids); },
      [&](const Tensor& table) { return table.gather(0, ids.unsqueeze(1)); },
      [&](const Tensor& table) { return table.index({ids}); }};
  for (const DType dtype : {kFloat16, kBFloat16}) {
    for (const auto& read : reads) {
      const Tensor table = zeros({2, 1}, dtype).requires_grad_();
      read(table).sum().backward();
      EXPECT_EQ(table.grad().dtype(), dtype);
      EXPECT_THAT(table.grad(), HasValues({kUses, 0}));
    }
  }
}

TEST_P(HalfPrecision, EveryOverlappingWindowCounts) {
  const Tensor x = zeros(1023, kBFloat16).requires_grad_();
  for (const Tensor& windows : {x.unfold(0, 512, 1), x.as_strided({512, 512}, {1, 1})}) {
    EXPECT_THAT(autograd::grad({windows.sum()}, {x})[0][511], HasValues({512}));
  }
}

TEST_P(HalfPrecision, AnOptimiserTakesTheFloat32StepAndRoundsItOnce) {
  const auto after_a_step = [](DType dtype, const auto& make) {
    const Tensor w = ones(4, dtype).requires_grad_();
    auto optimizer = make(w);
    w.mutable_grad() = tensor({0.0, 0x1p-20, -1.0, 0x1p14}, dtype);
    optimizer.step();
    return w.detach();
  };
  const auto adam = [](const Tensor& w) { return optim::AdamW({w}, {.lr = 0.1}); };
  const auto sgd = [](const Tensor& w) {
    return optim::SGD({w}, {.lr = 0x1p-10, .momentum = 0.9, .weight_decay = 9, .nesterov = true});
  };
  for (const DType dtype : {kFloat16, kBFloat16}) {
    EXPECT_TRUE(after_a_step(dtype, adam).equal(after_a_step(kFloat32, adam).to(dtype)));
    EXPECT_TRUE(after_a_step(dtype, sgd).equal(after_a_step(kFloat32, sgd).to(dtype)));
  }
}

}  // namespace
}  // namespace limpid::test
