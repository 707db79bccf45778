// Where a scope begins and ends, and what other threads may do meanwhile.
#include <support/matchers.h>

#include <thread>

namespace limpid::test {
namespace {

TEST(Guard, ResultsAliasAsInEagerMode) {
  const Tensor x = zeros({2, 2});
  const auto [column, fresh, row] = functionalize(
      [&] {
        const Tensor y = x + 1;
        return std::tuple(x.t()[1], y, y[0]);
      },
      Remove::MutationsAndViews)();
  column.fill_(5), row.fill_(6);
  EXPECT_THAT(x, HasValues({0, 5, 0, 5}));
  EXPECT_THAT(fresh, HasValues({6, 6, 1, 1}));
}

TEST(Guard, SwapsTwoInputs) {
  const Tensor a = zeros(100), b = ones(100);
  functionalize([&] {
    const Tensor old = a.clone();
    a.copy_(b), b.copy_(old);
  })();
  EXPECT_THAT(stack({a, b}).sum(1), HasValues({100, 0}));
}

TEST(Guard, MovesAVersionOnceForEachWrite) {
  const Tensor x = zeros(3);
  functionalize([&] { x.add_(1), x[0].add_(1); })();
  EXPECT_EQ(x._version(), 2);
}

TEST(Guard, AnInnerOneJoinsAndChangesOnlyWhatIsRemoved) {
  const Tensor x = zeros(2);
  const OpLog log;
  const FunctionalizeGuard outer(Remove::Mutations);
  functionalize([&] { x[0].add_(1); }, Remove::MutationsAndViews)();
  x[1].neg();
  EXPECT_THAT(log.names(),
              ElementsAre("select_copy.int", "add.Scalar", "select_scatter", "select.int", "neg"));
}

TEST(Guard, TheFlagCountsWhenAViewIsReplayed) {
  const Tensor x = zeros({2, 2});
  const OpLog log;
  const FunctionalizeGuard guard(Remove::Mutations);
  const Tensor row = x[0];
  const ReapplyViewsGuard copies(false);
  row.neg();
  EXPECT_THAT(log.names(), ElementsAre("select_copy.int", "neg"));
}

TEST(Guard, SuspendingSettlesMemoryAndRunsEagerly) {
  const Tensor x = zeros(2);
  const OpLog log;
  const FunctionalizeGuard guard;
  const Tensor y = x.add_(1).neg();
  {
    const NoFunctionalizeGuard eager;
    x.data_ptr<float>()[0] += 10;
    y.mul_(2);
  }
  EXPECT_THAT(y.add_(x), HasValues({9, -1}));
  EXPECT_THAT(log.names(), ElementsAre("add.Scalar", "neg", "mul_.Scalar", "add.Tensor"));
}

TEST(Guard, OneInsideASuspensionIsAScopeOfItsOwn) {
  const Tensor x = zeros(2);
  const FunctionalizeGuard outer;
  x.add_(1);
  const NoFunctionalizeGuard eager;
  functionalize([&] { x[1].add_(1); })();
  EXPECT_EQ(x.data_ptr<float>()[1], 2);
}

TEST(Guard, AnExceptionLeavesTheWritesBeforeItAndAnEagerThread) {
  const Tensor x = zeros(2);
  Tensor y;
  const auto program = [&] {
    y = x[0].add_(1) * 3;
    throw std::runtime_error("stop");
  };
  EXPECT_THROW(functionalize(program, Remove::MutationsAndViews)(), std::runtime_error);
  const OpLog log;
  EXPECT_THAT(x.add_(y), HasValues({4, 3}));
  EXPECT_THAT(log.names(), ElementsAre("add_.Tensor"));
}

TEST(Guard, AnotherThreadIsRefusedOnlyWhatIsStaleForIt) {
  const Tensor weights = ones(2), table = zeros({2, 2}), mine = table[0], theirs = table[1];
  {
    const FunctionalizeGuard guard;
    const Tensor made = weights * 2;
    mine.add_(made);
    std::thread([&] {
      theirs.add_(weights);
      EXPECT_THAT(refusal([&] { mine.sum(); }), HasSubstr("FunctionalizeGuard"));
      EXPECT_THAT(refusal([&] { made.sum(); }), HasSubstr("FunctionalizeGuard"));
    }).join();
  }
  EXPECT_THAT(table, HasValues({2, 2, 1, 1}));
}

TEST(Guard, ExcludingItsKeyDoesNotReachMemoryThatIsYetToBeWritten) {
  const Tensor x = ones(2);
  {
    const FunctionalizeGuard guard;
    x.add_(10);
    const ExcludeGuard beneath(Key::Functionalize);
    EXPECT_THAT(refusal([&] { x.mul_(2); }), HasSubstr("suspend the guard"));
  }
  EXPECT_THAT(x, HasValues({11, 11}));
}

}  // namespace
}  // namespace limpid::test
