// Meta gives eager mode's geometry and refusals, without elements.
#include <sstream>

#include "support/matchers.h"

namespace limpid::test {
namespace {

using Step = Tensor (*)(const Tensor& x);

TEST(Meta, GivesTheGeometryDTypeAndAliasingThatTheCpuGives) {
  const Step steps[]{
      [](const Tensor& x) { return x + x[0]; },
      [](const Tensor& x) {
        return x.permute({2, 0, 1}).exp();
      },
      [](const Tensor& x) { return x.transpose(0, 2) > 0; },
      [](const Tensor& x) { return x.to(kInt32) / 2; },
      [](const Tensor& x) { return x.slice(2, 1, 4, 2).select(0, 1); },
      [](const Tensor& x) { return x.diagonal(1, 1, 2).unfold(1, 2, 1); },
      [](const Tensor& x) {
        return x.reshape({4, -1});
      },
      [](const Tensor& x) {
        return x.transpose(0, 1).reshape({4, -1});
      },
      [](const Tensor& x) { return x.view(kUInt8); },
      [](const Tensor& x) { return x.split(3, 2)[1]; },
      [](const Tensor& x) { return select_copy(x, 1, 2); },
      [](const Tensor& x) { return x.select_scatter(x[1], 0, 0); },
      [](const Tensor& x) { return zeros_like(x.transpose(1, 2), kFloat64); },
      [](const Tensor& x) { return x.matmul(x[0].t()); },
      [](const Tensor& x) { return x[1].t_().mul_(2); },
      [](const Tensor& x) {
        return x.resize_({5, 6});
      },
      [](const Tensor& x) { return neg_out(empty({0}, x.options()), x.transpose(0, 1)); },
  };
  for (const Step& step : steps) {
    SCOPED_TRACE(&step - steps);
    const Tensor on_cpu = ones({2, 3, 4}), on_meta = ones({2, 3, 4}, kMeta);
    const Tensor expected = step(on_cpu), got = step(on_meta);
    EXPECT_TRUE(got.is_meta());
    EXPECT_EQ(got.spec(), expected.spec());
    EXPECT_EQ(got.is_alias_of(on_meta), expected.is_alias_of(on_cpu));
    EXPECT_EQ(on_meta._version(), on_cpu._version());
  }
}

TEST(Meta, RefusesWhatTheCpuRefusesInTheSameWords) {
  const Step steps[]{
      [](const Tensor& x) { return x + x.t(); },
      [](const Tensor& x) { return x.t().view({6}); },
      [](const Tensor& x) { return x.mm(x); },
      [](const Tensor& x) { return x.as_strided({7}, {1}); },
      [](const Tensor& x) {
        return x[0].expand({2, 3}).add_(1);
      },
      [](const Tensor& x) { return x.to(kInt64).mul_(0.5); },
  };
  for (const Step step : steps) {
    const std::string expected = refusal([&] { step(ones({2, 3})); });
    EXPECT_NE(expected, "no refusal");
    EXPECT_EQ(refusal([&] { step(ones({2, 3}, kMeta)); }), expected);
  }
}

TEST(Meta, NeedsNoMemoryForAnySize) {
  const int64_t before = bytes_allocated();
  const Tensor weights = ones({1'000'000, 1'000'000}, kMeta);
  EXPECT_EQ(weights.mm(weights).relu_().nbytes(), 4'000'000'000'000);
  EXPECT_EQ(bytes_allocated(), before);
}

TEST(Meta, IsReachedByAnOptionAConversionAnOperandOrAGuard) {
  const Tensor x = ones({2, 3});
  EXPECT_EQ(x.device(), kCPU);
  EXPECT_EQ(tensor({1, 2}, kMeta).device(), kMeta);
  EXPECT_EQ(x.to(kMeta).spec(), x.spec());
  EXPECT_TRUE((x + x.to(kMeta)).is_meta());
  {
    const IncludeGuard meta(Key::Meta);
    EXPECT_TRUE(arange(3).is_meta());
    EXPECT_TRUE((x * 2).is_meta());
  }
  EXPECT_FALSE((x * 2).is_meta());
}

TEST(Meta, HasNoElementsToRead) {
  const Tensor x = ones({1}, kMeta);
  EXPECT_EQ(refusal([&] { x.item(); }), "item: a Meta tensor has no elements to read");
  EXPECT_EQ(refusal([&] { x.data_ptr(); }), "data_ptr: a Meta tensor has no elements to read");
  EXPECT_EQ(refusal([&] { x.to_vector<float>(); }),
            "to_vector: a Meta tensor has no elements to read");
  EXPECT_EQ(refusal([&] { x.to(kCPU); }), "to: a Meta tensor has no elements to bring to cpu");
  EXPECT_EQ((std::ostringstream() << x).str(), "float32[1] on Meta");
}

TEST(Meta, CannotWriteToATensorThatHasElements) {
  const Tensor x = ones({2}), unknown = ones({2}, kMeta);
  const std::string reason = "cannot write a Meta result to a tensor that has elements";
  EXPECT_EQ(refusal([&] { x.add_(unknown); }), "add_.Tensor: " + reason);
  EXPECT_EQ(refusal([&] { neg_out(x, unknown); }), "neg.out: " + reason);
  EXPECT_EQ(refusal([&] { x.set_(unknown); }),
            "set_.source_Tensor: expected a source on cpu, got one on meta");
  const IncludeGuard meta(Key::Meta);
  EXPECT_EQ(refusal([&] { x.zero_(); }), "zero_: " + reason);
  EXPECT_THAT(x, HasValues({1, 1}));
}

TEST(Meta, ExcludingItsKeyNeverSendsAMetaTensorToTheCpu) {
  const Tensor unknown = ones({2}, kMeta);
  const ExcludeGuard no_meta(Key::Meta);
  EXPECT_EQ(refusal([&] { unknown.neg(); }),
            "neg: a Meta tensor has no elements to compute with, and its key is excluded");
}

TEST(Meta, RefusesSizesThatDependOnValues) {
  EXPECT_THAT(
      refusal([] { ones({2}, kMeta).nonzero(); }),
      HasSubstr("nonzero: the result's sizes depend on values, which are not known on Meta"));
}

}  // namespace
}  // namespace limpid::test
