#include "support/matchers.h"

namespace limpid::test {
namespace {

using namespace indexing;
using Tensors = std::vector<Tensor>;

TEST(IndexingGradients, OfAMaskedWriteNeedNoCountOnMeta) {
  const Tensor x = zeros({4, 3}, device(kMeta).requires_grad(true));
  const Tensor mask = zeros(4, dtype(kBool).device(kMeta));
  for (const Dims& sizes : {Dims{}, Dims{3}, Dims{2, 1}, Dims{2, 3}}) {
    const Tensor values = zeros(sizes, device(kMeta).requires_grad(true));
    index_put(x, {mask}, values).sum().backward();
    EXPECT_EQ(values.grad().sizes(), sizes);
  }
}

TEST(IndexingGradients, AWriteSavesItsIndexButNeitherItsValuesNorItsDestination) {
  const Tensor leaf = ones(2, requires_grad()), at = tensor({2, 0});
  const Tensor values = leaf * 2, x = zeros(3).index_put_({at}, values);
  values.mul_(5);
  const Tensor total = x.mul_(tensor({1, 2, 3})).sum();
  total.backward({}, true);
  EXPECT_THAT(leaf.grad(), HasValues({6, 2}));
  at.zero_();
  EXPECT_THAT(refusal([&] { total.backward(); }), HasSubstr("index_put_"));
}

TEST(IndexingGradients, ThePaddingRowOfAnEmbeddingGetsNone) {
  const Tensor weight = ones({3, 2}, requires_grad());
  embedding(weight, tensor({{0, 1}, {1, 2}, {2, 2}}), 1).sum().backward();
  EXPECT_THAT(weight.grad(), HasValues({1, 1, 0, 0, 3, 3}));
}

TEST(IndexingGradients, DropoutPassesThemWhereItPassedValues) {
  const Tensor x = ones(50, requires_grad()), y = dropout(x, 0.5, true);
  y.sum().backward();
  EXPECT_EQ(x.grad().to_vector<float>(), y.to_vector<float>());
}

TEST(IndexingGradients, AgreeWithFiniteDifferencesAtTheEdges) {
  const Tensor mask = tensor({true, false, true}), none = zeros(0, kInt64), zero = tensor({0});
  struct Example {
    Dims first, second;
    std::function<Tensor(const Tensor&, const Tensor&)> function;
  };
  const Example examples[]{
      {{2, 3},
       {},
       [&](auto& x, auto& y) {
         return index_put(x, {Tensor(), mask}, y);
       }},
      {{2, 3},
       {2, 1},
       [&](auto& x, auto& y) {
         return index_put(x, {Tensor(), mask}, y, true);
       }},
      {{3, 2, 2},
       {2},
       [&](auto& x, auto& y) {
         return index_put(x, {mask, Tensor(), zero}, y);
       }},
      {{3}, {1}, [&](auto& x, auto& y) { return index_put(x, {mask & ~mask}, y); }},
      {{2, 3},
       {},
       [&](auto& x, auto& y) {
         return x.index({tensor(1), mask}) * y;
       }},
      {{2, 2},
       {3, 3},
       [&](auto& x, auto& y) {
         return x.scatter(1, tensor({{1}, {0}}), y);
       }},
      {{2, 2}, {1}, [&](auto& x, auto& y) { return x.scatter_add(0, none, y); }},
      {{}, {2}, [&](auto& x, auto& y) { return x.scatter_add(0, tensor(0), y); }},
      {{}, {1}, [&](auto& x, auto& y) { return x.index_copy(0, zero, y); }},
      {{2}, {}, [&](auto& x, auto& y) { return x.index_copy(0, zero, y); }},
      {{}, {}, [&](auto& x, auto& y) { return x.index_add(0, zero, y, 3).index_select(0, zero); }},
      {{2, 1},
       {0},
       [&](auto& x, auto& y) {
         return cat({y, x, y, x}, -1);
       }},
      {{2, 1},
       {},
       [&](auto& x, auto& y) {
         return x.repeat({2, 1, 3}) + y.repeat({1});
       }},
      {{2, 3},
       {},
       [&](auto& x, auto& y) {
         return constant_pad_nd(x * y, {-3, 2, 1, -1}, 4);
       }},
  };
  for (const Example& example : examples) {
    SCOPED_TRACE(&example - examples);
    const auto options = dtype(kFloat64).requires_grad(true);
    const Tensors inputs{randn(example.first, options), randn(example.second, options)};
    const auto squared = [&](const Tensors& in) {
      return Tensors{example.function(in[0], in[1]).square()};
    };
    EXPECT_TRUE(autograd::gradcheck(squared, inputs));
    EXPECT_TRUE(autograd::gradgradcheck(squared, inputs));
  }
}

}  // namespace
}  // namespace limpid::test
