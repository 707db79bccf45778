// Memory that a pointer reaches behaves under a guard as it does without one.
#include <support/matchers.h>

#include <thread>

namespace limpid::test {
namespace {

class OutsideMemory : public testing::TestWithParam<Remove> {};
INSTANTIATE_TEST_SUITE_P(, OutsideMemory,
                         testing::Values(Remove::Mutations, Remove::MutationsAndViews));

TEST_P(OutsideMemory, ShowsEachWriteAtOnce) {
  float memory[]{1, 2, 3};
  const Tensor x = from_blob(memory, 3);
  const FunctionalizeGuard guard(GetParam());
  x.mul_(2);
  EXPECT_THAT(memory, ElementsAre(2, 4, 6));
  x[1].zero_();
  EXPECT_THAT(memory, ElementsAre(2, 0, 6));
}

TEST_P(OutsideMemory, IsReadAnewAtAnySize) {
  for (const int64_t size : {1, 16, 17, 1000}) {
    std::vector<float> memory(size, 1);
    const Tensor x = from_blob(memory.data(), size), first = x[0];
    const FunctionalizeGuard guard(GetParam());
    const Tensor before = first.clone();
    x.add_(first);
    memory[0] = 7;
    EXPECT_THAT(stack({before, first}), HasValues({1, 7})) << size;
  }
}

TEST_P(OutsideMemory, ACopyOfItKeepsTheOldElements) {
  std::vector<float> memory(100, 1);
  const Tensor x = from_blob(memory.data(), 100), outer = zeros({2, 100});
  const FunctionalizeGuard guard(GetParam());
  const Tensor copies[]{x.clone(),
                        zeros(100).copy_(x),
                        outer[0].copy_(x),
                        alias_copy(x),
                        x.to(kFloat32, false, /*copy=*/true),
                        select_copy(x.view({1, 100}), 0, 0)};
  memory.assign(100, 0);
  for (const Tensor& copy : copies) EXPECT_THAT(copy.sum(), HasValues({100}));
}

TEST_P(OutsideMemory, KeepsWhatAPointerWroteBesideAndOverTheGuardsWrites) {
  const Tensor x = zeros(4);
  auto* elements = x.data_ptr<float>();
  functionalize(
      [&] {
        x.slice(0, 0, 4, 2).add_(1);
        elements[1] = 7, elements[2] += 1;
      },
      GetParam())();
  EXPECT_THAT(x, HasValues({1, 7, 2, 0}));
}

TEST_P(OutsideMemory, APointerMayBeTakenInside) {
  const FunctionalizeGuard guard(GetParam());
  const Tensor x = zeros(2).add_(3), before = x.clone();
  auto elements = x.accessor<float, 1>();
  elements[0] += 1;
  x.mul_(2);
  EXPECT_EQ(elements[0], 8);
  EXPECT_THAT(before, HasValues({3, 3}));
}

TEST_P(OutsideMemory, MayBeWrappedInsideAndTwice) {
  const FunctionalizeGuard guard(GetParam());
  float memory[]{1, 2};
  const Tensor a = from_blob(memory, 2), b = from_blob(memory, 2);
  a.neg_();
  EXPECT_THAT(b.sum(), HasValues({-3}));
}

TEST_P(OutsideMemory, AnotherThreadsWriteToWhatWasReadIsSeen) {
  const Tensor x = ones({2, 2}), row = x[0];
  const FunctionalizeGuard guard(GetParam());
  const Tensor before = row.clone();
  std::thread([&] { x.add_(1); }).join();
  EXPECT_THAT(cat({before, row}), HasValues({1, 1, 2, 2}));
}

TEST_P(OutsideMemory, OneTokenIntoACacheAllocatesNoCopyOfIt) {
  const Tensor cache = zeros({4, 10000, 8}), token = ones({4, 1, 8}), position = tensor({9});
  const int64_t before = bytes_allocated();
  {
    const FunctionalizeGuard guard(GetParam());
    cache.narrow(1, 7, 1).copy_(token);
    cache.index_copy_(1, position, token);
    EXPECT_THAT(cache.sum(), HasValues({64}));
    EXPECT_LT(bytes_allocated() - before, cache.nbytes() / 10);
  }
}

TEST(ModeUnderAGuard, ThatCopiesAViewLosesNoLaterWriteInPlace) {
  struct CopiesMatrices : Mode {
    Results intercept(const Call& call) override {
      Results results = redispatch(call);
      if (results[0].dim() == 2) results[0] = results[0].clone();
      return results;
    }
    bool holds_tensors() const override { return false; }
  };
  const Tensor x = ones({2, 2});
  {
    const CopiesMatrices mode;
    const FunctionalizeGuard guard;
    const Tensor flat = x.view(4).add_(1);
    x.sum();
    flat.neg_();
  }
  EXPECT_THAT(x, HasValues({-2, -2, -2, -2}));
}

TEST(ModeUnderAGuard, ThatAnswersWithAMetaTensorGetsAnError) {
  struct Careless : Mode {
    Results intercept(const Call& call) override { return {call.operands[0].to(kMeta)}; }
  };
  const Tensor x = ones(2);
  EXPECT_THAT(refusal([&] {
                const Careless mode;
                functionalize([&] { x.add_(1); })();
              }),
              HasSubstr("Meta"));
  EXPECT_THAT(x, HasValues({1, 1}));
}

}  // namespace
}  // namespace limpid::test
