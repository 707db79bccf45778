#include <support/matchers.h>

namespace limpid::test {
namespace {

TEST(Shorthands, ConvertAsToDoes) {
  const Tensor x = tensor({1.5, 2.5}), integers = tensor({1});
  EXPECT_THAT(x.to(integers.options()), HasValues({1, 2}));
  for (const Tensor& each :
       {x.to(integers), x.type_as(integers), x.toType(kI64), x.to(kCPU, kLong)}) {
    EXPECT_EQ(each.dtype(), kInt64);
  }
  EXPECT_TRUE(x.to(TensorOptions()).cpu().is_same(x));
  EXPECT_TRUE(x.to(x.options().device(kMeta)).is_meta());
}

TEST(Shorthands, NewTensorsTakeTheDTypeAndDevice) {
  const Tensor x = tensor({1}, kInt32);
  EXPECT_EQ(x.new_empty({2, 3}).spec(), Spec({2, 3}, kInt32));
  EXPECT_EQ(x.new_zeros(2, kF64).options().dtype(), kFloat64);
  EXPECT_THAT(x.new_ones(2) + x.new_full(2, 7) + x.new_zeros(2), HasValues({8, 8}));
  EXPECT_TRUE(x.new_ones(2).is_cpu());
  EXPECT_TRUE(x.to(kMeta).new_ones(2).device().is_meta());
}

TEST(Shorthands, ViewsShareTheStorage) {
  const Tensor x = arange(6);
  x.unflatten(0, {-1, 3}).mT()[tensor(2)] = 9;
  x.split({1, 5})[0].fill_(7);
  EXPECT_THAT(x, HasValues({7, 1, 9, 3, 4, 9}));
  EXPECT_EQ(refusal([&] { x[tensor({1})]; }),
            "operator[]: expected a 0-dim integer tensor, got a int64[1]; use index");
  EXPECT_EQ(refusal([&] { x.sizes().at(1); }), "at: there is no element 1 in [6]");
}

TEST(Shorthands, SqueezeTakesSeveralDimensions) {
  const Tensor x = ones({1, 2, 1, 1});
  EXPECT_EQ(x.squeeze({0, 1, -1}).sizes(), Dims({2, 1}));
  EXPECT_TRUE(x.squeeze({0, 2}).is_alias_of(x));
  EXPECT_EQ(refusal([&] {
              x.squeeze({3, -1});
            }),
            "squeeze: expected each dimension once, got [3, -1]");
}

TEST(Shorthands, MaskIsFilledWithATensorThatGetsItsGradient) {
  const Tensor x = tensor({1.0, 2.0, 3.0}), value = tensor(5.0).requires_grad_();
  EXPECT_THAT(x.masked_fill(x < 2, value), HasValues({5, 2, 3}));
  EXPECT_THAT(x.masked_fill_(x > 1, value).square_(), HasValues({1, 25, 25}));
  x.sum().backward();
  EXPECT_THAT(value.grad(), HasValues({20}));
  EXPECT_EQ(refusal([&] { x.masked_fill_(x > 1, x); }),
            "masked_fill_: expected a value with no dimensions, got sizes [3]; use where");
}

TEST(Shorthands, ComputeAsLibtorchsDo) {
  const Tensor x = tensor({-3, 4}), y = tensor({1, 2});
  EXPECT_THAT(max(x, y), HasValues({1, 4}));
  EXPECT_THAT(min(x, y), HasValues({-3, 2}));
  EXPECT_THAT(div(x, 2, "floor"), HasValues({-2, 2}));
  EXPECT_THAT(x.where(x > 0, y), HasValues({1, 4}));
  EXPECT_THAT(outer(x, y), HasValues({-3, -6, 4, 8}));
  EXPECT_THAT(relu_(x), HasValues({0, 4}));
}

TEST(Shorthands, BoolSaysWhetherAVarianceIsUnbiased) {
  const Tensor x = tensor({{0.0, 4.0}, {0.0, 4.0}});
  EXPECT_THAT(var(x, false), HasValues({4}));
  EXPECT_THAT(x.std(false), HasValues({2}));
  EXPECT_THAT(x.var(0), HasValues({0, 0}));
}

}  // namespace
}  // namespace limpid::test
