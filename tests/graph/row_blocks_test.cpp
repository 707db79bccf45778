// Reductions and norms that compile runs with their neighbours, a block of rows at a time.
#include <limpid/graph/compile.h>
#include "support/matchers.h"

namespace limpid::test {
namespace {

using Tensors = std::vector<Tensor>;

struct RowBlocks : ::testing::Test {
  RowBlocks() { set_num_threads(1); }
  ~RowBlocks() override { set_num_threads(threads); }

  // Returns the bytes that a compiled call allocates beyond its results.
  static int64_t expect_agreement(const std::function<Tensors()>& function) {
    const Tensors expected = function();
    int64_t spare = 0;
    for (const bool frozen : {true, false}) {
      const auto compiled = compile(function, {.frozen = frozen});
      compiled();
      const int64_t before = bytes_allocated();
      const Tensors got = compiled();
      spare = bytes_allocated() - before;
      for (std::size_t i = 0; i < got.size(); ++i) {
        spare -= got[i].nbytes();
        EXPECT_EQ(got[i].strides(), expected[i].strides()) << i;
        EXPECT_TRUE(allclose(got[i], expected[i], 1e-6, 1e-6)) << i;
      }
    }
    return spare;
  }

  const int threads = get_num_threads();
  const Tensor x = randn({768, 768}), row = randn({768}), column = randn({768, 1});
};

TEST_F(RowBlocks, KeepNoWholeIntermediate) {
  const Tensor batch = randn({1, 2, 1024, 520}), mask = randn({1024, 520});
  for (const auto& function : std::vector<std::function<Tensors()>>{
           [&] { return Tensors{softmax(x * column + row, -1)}; },
           [&] { return Tensors{layer_norm(x + x.t(), {768}, row, row).relu()}; },
           [&] { return Tensors{x * (x.pow(2).mean(-1, true) + 1).rsqrt() * row}; },
           [&] {
             return Tensors{(x - row).abs().amax(1), (x * 2).sum(1).exp()};
           },
           [&] { return Tensors{log_softmax(batch + mask, 3) * 2}; }}) {
    EXPECT_LT(expect_agreement(function), x.nbytes() / 2);
  }
}

TEST_F(RowBlocks, TellRowsFromColumnsOfTheSameNumber) {
  expect_agreement([&] { return Tensors{x * 2 - (x * 2).amax(1)}; });
  expect_agreement([&] { return Tensors{softmax(x + 1, 0), (x * x).mean(0), (x * x).mean()}; });
  expect_agreement([&] { return Tensors{(x * row).amax(1) + row}; });
  expect_agreement([&] { return Tensors{softmax(x + 1, 1) * x.view({1, 768, 768})}; });
}

TEST_F(RowBlocks, GiveEveryValueThatIsUsedLater) {
  expect_agreement([&] {
    const Tensor sum = x + column, spread = sum.std(1, true, true);
    return Tensors{sum, spread, (sum / spread).t() + sum};
  });
}

TEST_F(RowBlocks, LeaveUpdatesInPlace) {
  const auto step = [&](const Tensor& state) { return softmax(state.add_(row), 1) * 2; };
  const Tensor state = x.clone();
  const auto compiled = compile(step);
  EXPECT_TRUE(equal(compiled(state), step(x)));
  EXPECT_TRUE(equal(state, x));
  EXPECT_THAT(compiled.explain().copies, IsEmpty());
}

}  // namespace
}  // namespace limpid::test
