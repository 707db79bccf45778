// Calls that also compile against libtorch, and that overloads could easily give another meaning.
#include <support/matchers.h>

#include <atomic>

namespace limpid::test {
namespace {

using indexing::Slice;

TEST(AsInLibtorch, ALeadingBoolOfArgsortIsStable) {
  const Tensor x = tensor({{5, 3, 4}, {1, 9, 0}});
  EXPECT_THAT(x.argsort(true, -1), HasValues({1, 2, 0, 2, 0, 1}));
  EXPECT_THAT(argsort(x, false), HasValues({1, 2, 0, 2, 0, 1}));
  EXPECT_THAT(x.argsort(true, 0, true), HasValues({0, 1, 0, 1, 0, 1}));
  EXPECT_THAT(x.argsort(1, true), HasValues({0, 2, 1, 1, 0, 2}));
  EXPECT_THAT(argsort(x, 0), HasValues({1, 0, 1, 0, 1, 0}));
}

TEST(AsInLibtorch, ANumberAfterTheDimensionsOfVarIsUnbiased) {
  const Tensor x = tensor({{0.0, 0.0, 0.0, 4.0}});
  EXPECT_THAT(x.var({1}, 2), HasValues({4}));
  EXPECT_THAT(var(x, {1}, 0), HasValues({3}));
  EXPECT_THAT(x.std({1}, 2), HasValues({2}));
  EXPECT_THAT(x.var({1}, Scalar(2)), HasValues({6}));
}

TEST(AsInLibtorch, AZeroDimIndexGivesAView) {
  for (const DType dtype : {kInt8, kInt16, kInt32, kInt64}) {
    const Tensor x = zeros({2, 3}), last = tensor(-1, dtype);
    x.index({Slice(), last}) = 7;
    x.index_put_({last, 0}, 5);
    EXPECT_THAT(x, HasValues({0, 0, 7, 5, 0, 7})) << dtype;
    EXPECT_FALSE(x.index({last, tensor({0})}).is_alias_of(x));
  }
  const Tensor meta = empty({2, 3}, kMeta);
  EXPECT_EQ(meta.index({Slice(), meta.argmax()}).strides(), Dims{3});
}

TEST(AsInLibtorch, WhatLibtorchWouldTakeOtherwiseIsRefused) {
  EXPECT_THAT(refusal([] { 2.5 - arange(2); }), HasSubstr("use rsub"));
  EXPECT_THAT(rsub(arange(2), 2.5), HasValues({2.5, 1.5}));
  EXPECT_THAT(refusal([] { ones({1}).to(requires_grad()); }), HasSubstr("requires_grad_"));
  EXPECT_THAT(refusal([] { ones({1}).new_ones({1}, requires_grad()); }),
              HasSubstr("requires_grad_"));
  EXPECT_EQ(refusal([] { randint(3, {1}, kCPU); }),
            "randint: expected options with a dtype, such as kInt64");
}

template <class T>
constexpr bool kTakesEmptyBraces = requires(T x) {
  x.view({});
}
|| requires(T x) { x.to({}); };

TEST(AsInLibtorch, NeitherEmptyBracesNorAnAtomicIsMisread) {
  EXPECT_FALSE(kTakesEmptyBraces<Tensor>);
  const std::atomic<int> two = 2;
  EXPECT_EQ(ones({4}).split(two).size(), 2);
  EXPECT_FALSE((std::is_convertible_v<std::optional<int>, Dims>));
}

TEST(Accessor, KeepsATemporarysMemory) {
  const auto kept = full({100}, 2.0).accessor<float, 1>();
  const Tensor next = full({100}, 7.0);
  EXPECT_EQ(kept[50], 2);
}

}  // namespace
}  // namespace limpid::test
