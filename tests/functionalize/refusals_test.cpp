// Overlaps and bad calls, which fare the same under a guard as without.
#include <support/matchers.h>

namespace limpid::test {
namespace {

class EachMode : public testing::TestWithParam<std::optional<Remove>> {
 protected:
  static void run(const std::function<void()>& program) {
    GetParam() ? functionalize(program, *GetParam())() : program();
  }
};

INSTANTIATE_TEST_SUITE_P(, EachMode,
                         testing::Values(std::nullopt, Remove::Mutations,
                                         Remove::MutationsAndViews));

TEST_P(EachMode, AnOperandThatOverlapsTheDestinationIsReadFirst) {
  const Tensor x = arange(5), y = arange(5), square = arange(4).view({2, 2});
  run([&] {
    x.slice(0, 1).add_(x.slice(0, 0, 4));
    y.slice(0, 0, 4).copy_(y.slice(0, 1));
    add_out(square, square.t(), square[0]);
  });
  EXPECT_THAT(x, HasValues({0, 1, 3, 5, 7}));
  EXPECT_THAT(y, HasValues({1, 2, 3, 4, 4}));
  EXPECT_THAT(square, HasValues({0, 3, 1, 4}));
}

TEST_P(EachMode, InputsThatPartlyOverlapSeeEachOthersWrites) {
  const Tensor x = zeros(4), left = x.slice(0, 0, 3), right = x.slice(0, 1);
  run([&] { left.add_(1), right.add_(left); });
  EXPECT_THAT(x, HasValues({1, 2, 2, 1}));
}

TEST_P(EachMode, TheTestForSelfOverlapIsExact) {
  const Tensor x = zeros(9);
  run([&] {
    x.as_strided({3, 2}, {2, 3}).add_(1);  // Interleaved: 0, 3, 2, 5, 4, 7.
    EXPECT_THAT(refusal([&] { x.as_strided({3, 2}, {2, 4}).add_(1); }), HasSubstr("share memory"));
    EXPECT_THAT(refusal([&] { x.unfold(0, 3, 2).zero_(); }), HasSubstr("share memory"));
  });
  EXPECT_THAT(x, HasValues({1, 0, 1, 1, 1, 1, 0, 1, 0}));
}

TEST_P(EachMode, OneRowOfAnExpansionCanBeWritten) {
  const Tensor x = zeros(2);
  run([&] { EXPECT_THAT(x.expand({3, 2})[2].add_(1), HasValues({1, 1})); });
  EXPECT_THAT(x, HasValues({1, 1}));
}

TEST_P(EachMode, ABadCallNamesItsOperatorAndChangesNothing) {
  const Tensor x = zeros({2, 3}), past_the_end = tensor({0, 2}, kInt64);
  constexpr int64_t kHuge = int64_t{1} << 40;
  const std::pair<const char*, std::function<void()>> calls[]{
      {"add_", [&] { x.add_(ones(4)); }},
      {"add_", [&] { x[0].add_(x); }},
      {"add_", [&] { x.add_(Tensor()); }},
      {"mul_", [&] { x.view(kInt32).mul_(0.5); }},
      {"select", [&] { x.select(2, 0); }},
      {"select", [&] { x.select(0, 2); }},
      {"view", [&] { x.t().view(6); }},
      {"transpose_", [&] { x.transpose_(0, 5); }},
      {"as_strided", [&] { x.as_strided(7, 1); }},
      {"index_fill_", [&] { x.index_fill_(0, past_the_end, 9); }},
      {"index_select", [&] { index_select_out(x, x.t().t(), 0, past_the_end.repeat(2)); }},
      {"resize_",
       [&] {
         x.resize_({kHuge, kHuge});
       }},
      {"zeros",
       [&] {
         zeros({kHuge, kHuge});
       }},
  };
  run([&] {
    x[1].fill_(1);
    for (const auto& [name, call] : calls) {
      EXPECT_THAT(refusal(call), testing::StartsWith(name));
      EXPECT_THAT(x, HasValues({0, 0, 0, 1, 1, 1})) << name;
    }
  });
  EXPECT_THAT(x, HasValues({0, 0, 0, 1, 1, 1}));
  EXPECT_THAT(x.sizes(), ElementsAre(2, 3));
  EXPECT_EQ(x._version(), 1);
}

}  // namespace
}  // namespace limpid::test
