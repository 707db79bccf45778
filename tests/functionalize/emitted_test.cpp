// Which operators reach the layer beneath a guard, and when.
#include <support/matchers.h>
#include "functionalize/inspect.h"

namespace limpid::test {
namespace {

using detail::functional::inspect;
using Names = std::vector<std::string>;

Names emitted(Remove remove, const std::function<void()>& program) {
  const OpLog log;
  functionalize(program, remove)();
  return log.names();
}

TEST(Emitted, AWriteBecomesItsFreshForm) {
  const Tensor x = ones(3), out = zeros(3);
  EXPECT_THAT(emitted(Remove::Mutations, [&] { mul_out(out, x.add_(1), x); }),
              ElementsAre("add.Scalar", "mul.Tensor"));
  EXPECT_THAT(x, HasValues({2, 2, 2}));
  EXPECT_THAT(out, HasValues({4, 4, 4}));
}

TEST(Emitted, ReadOfBaseFoldsInTheWriteToItsRow) {
  const Tensor x = ones({2, 3});
  const auto program = [&] { return x.select(0, 1).add_(1), x.sum(1); };
  EXPECT_THAT(emitted(Remove::Mutations, program),
              ElementsAre("select.int", "add.Scalar", "select_scatter", "sum.dim_IntList"));
  EXPECT_THAT(emitted(Remove::MutationsAndViews, program),
              ElementsAre("select_copy.int", "add.Scalar", "select_scatter", "sum.dim_IntList"));
  EXPECT_THAT(x, HasValues({1, 1, 1, 3, 3, 3}));
}

TEST(Emitted, EachViewIsUndoneByItsInverse) {
  const std::pair<Tensor (*)(const Tensor&), Names> cases[]{
      {[](const Tensor& x) { return x.slice(1, 1); }, {"slice_copy.Tensor", "slice_scatter"}},
      {[](const Tensor& x) { return x.diagonal(); }, {"diagonal_copy", "diagonal_scatter"}},
      {[](const Tensor& x) { return x.view(6); }, {"view_copy", "view_copy"}},
      {[](const Tensor& x) { return x.transpose(0, 1); },
       {"transpose_copy.int", "transpose_copy.int"}},
      {[](const Tensor& x) { return x.unsqueeze(0); }, {"unsqueeze_copy", "squeeze_copy.dim"}},
  };
  for (const auto& [view, names] : cases) {
    const Tensor x = ones({2, 3});
    EXPECT_THAT(emitted(Remove::MutationsAndViews, [&, view = view] { view(x).neg_(), x.abs(); }),
                ElementsAre(names[0], "neg", names[1], "abs"));
  }
}

TEST(Emitted, AChainIsUndoneFromItsEnd) {
  const Tensor x = zeros({2, 3});
  EXPECT_THAT(emitted(Remove::Mutations, [&] { x[1].slice(0, 1).fill_(5), x.neg(); }),
              ElementsAre("full", "select.int", "slice_scatter", "select_scatter", "neg"));
  EXPECT_THAT(x, HasValues({0, 0, 0, 0, 5, 5}));
}

TEST(Emitted, ACompositeLeavesNoView) {
  const Tensor x = ones({2, 2, 3}), weight = ones({4, 3});
  const Names names =
      emitted(Remove::MutationsAndViews, [&] { linear(x.movedim(0, 1), weight).flatten().neg(); });
  EXPECT_THAT(names, ElementsAre("permute_copy", "linear", "view_copy", "neg"));
}

TEST(Emitted, AsStridedBecomesAWindowOnTheStorage) {
  const Tensor x = arange(6).view({2, 3});
  EXPECT_THAT(emitted(Remove::MutationsAndViews, [&] { x.as_strided(2, 3, 1).neg_(), x.abs(); }),
              ElementsAre("window_copy", "neg", "window_scatter", "view_copy", "abs"));
  EXPECT_THAT(x, HasValues({0, -1, 2, 3, -4, 5}));
}

TEST(Laziness, AnUnreadViewEmitsNothing) {
  const Tensor x = ones({2, 3});
  Tensor column;
  EXPECT_THAT(emitted(Remove::MutationsAndViews, [&] { column = x.t().unbind()[2]; }), IsEmpty());
  EXPECT_TRUE(column.is_alias_of(x));
}

TEST(Laziness, ACurrentValueIsNotReplayed) {
  const Tensor x = ones({2, 3});
  const auto program = [&] {
    const Tensor row = x[0];
    row.neg(), row.abs(), row.add_(1), row.mul_(2), row.sign();
  };
  EXPECT_THAT(emitted(Remove::Mutations, program),
              ElementsAre("select.int", "neg", "abs", "add.Scalar", "mul.Scalar", "sign"));
}

TEST(Laziness, AStaleViewIsReplayedOnceWhenItIsRead) {
  const Tensor x = ones({2, 3});
  const auto program = [&] {
    const Tensor row = x[0];
    row.neg(), x.add_(1), x.mul_(2), row.abs(), row.sign();
  };
  EXPECT_THAT(
      emitted(Remove::Mutations, program),
      ElementsAre("select.int", "neg", "add.Scalar", "mul.Scalar", "select.int", "abs", "sign"));
}

TEST(Laziness, AnUpdateThatNobodyReadsIsNeverFolded) {
  const Tensor x = zeros({2, 2});
  EXPECT_THAT(emitted(Remove::Mutations, [&] { x[1].fill_(3); }), ElementsAre("full"));
  EXPECT_THAT(x, HasValues({0, 0, 3, 3}));
}

TEST(Inspection, ShowsTheChainTheQueueAndWhatIsStale) {
  const Tensor x = zeros({2, 3});
  const FunctionalizeGuard guard;
  const Tensor corner = x[1].slice(0, 1);
  corner.add_(1);
  EXPECT_THAT(inspect(corner).chain, ElementsAre("select.int", "slice.Tensor"));
  EXPECT_TRUE(inspect(corner).up_to_date);
  EXPECT_FALSE(inspect(x).up_to_date);
  EXPECT_EQ(inspect(x).pending_updates, 1);
  EXPECT_EQ(inspect(x).generation, 1);
  EXPECT_THAT(x, HasValues({0, 0, 0, 0, 1, 1}));
  EXPECT_EQ(inspect(x).pending_updates, 0);
  EXPECT_THAT(inspect(x).base, HasValues({0, 0, 0, 0, 1, 1}));
  EXPECT_FALSE(inspect(x).widened);
}

TEST(Inspection, TheQueueAndTheChainsAreBounded) {
  const Tensor x = zeros({1000, 2});
  const FunctionalizeGuard guard;
  Tensor view = x;
  for (int64_t i = 0; i < 1000; ++i) x[i].fill_(1);
  EXPECT_LE(inspect(x).pending_updates, 64);
  for (int i = 0; i < 1000; ++i) view = view.t();
  EXPECT_LE(inspect(view).chain.size(), 48);
  EXPECT_THAT(view.add_(1).sum(), HasValues({4000}));
}

TEST(Reuse, SmallWritesToALargeBaseCostOneCopy) {
  for (const Remove remove : {Remove::Mutations, Remove::MutationsAndViews}) {
    const Tensor cache = zeros({256, 1024});
    const int64_t before = bytes_allocated();
    {
      const FunctionalizeGuard guard(remove);
      for (int64_t i = 0; i < 32; ++i) {
        cache[i].add_(1);
        EXPECT_THAT(cache.sum(), HasValues({1024.0 * static_cast<double>(i + 1)}));
      }
    }
    EXPECT_LT(bytes_allocated() - before, 2 * cache.nbytes());
  }
}

TEST(Reuse, WhatAModeKeepsIsNeverOverwritten) {
  struct Keeper : Mode {
    Results intercept(const Call& call) override {
      Results results = redispatch(call);
      kept.push_back(results[0]);
      return results;
    }
    std::vector<Tensor> kept;
  };
  std::vector<Tensor> kept;
  {
    Keeper keeper;
    functionalize([] { zeros(100).add_(1).add_(1); })();
    kept = keeper.kept;
  }
  EXPECT_THAT(stack(kept).sum(1), HasValues({0, 100, 200}));
}

}  // namespace
}  // namespace limpid::test
