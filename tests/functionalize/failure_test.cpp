// Memory that runs out and modes that throw, under a guard and when it ends.
#include <limpid/graph/compile.h>
#include <support/matchers.h>

#include <malloc.h>
#include <cerrno>
#include <cstdlib>

namespace {

/// How many more blocks this thread gets from the system; negative for no limit.
thread_local int blocks_left = -1;

}  // namespace

// These take the place of the C library's, from which tensors have their memory.
extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  if (blocks_left == 0) return nullptr;
  if (blocks_left > 0) --blocks_left;
  return memalign(alignment, size);
}

extern "C" int posix_memalign(void** block, std::size_t alignment, std::size_t size) noexcept {
  *block = aligned_alloc(alignment, size);
  return *block != nullptr ? 0 : ENOMEM;
}

namespace limpid::test {
namespace {

detail::Setting<int> limit_blocks(int count) {
  empty_cache();
  return {blocks_left, count};
}

class Refusing : public Mode {
 public:
  Results intercept(const Call& call) override {
    if (call.name() == "select_scatter") throw std::runtime_error("no scatter here");
    return redispatch(call);
  }
};

TEST(OutOfMemory, ThrowsAndLeavesTheScopeUsable) {
  const Tensor x = zeros(1000);
  {
    const FunctionalizeGuard guard;
    x[0].add_(1);
    {
      const auto limit = limit_blocks(0);
      EXPECT_THAT(refusal([&] { x.add_(x + 5); }), HasSubstr("add.Scalar: out of memory"));
    }
    x.add_(2);
  }
  EXPECT_THAT(x.sum(), HasValues({2001}));
}

TEST(OutOfMemory, AtAnyPointLeavesTheEarlierWritesOrSaysOtherwise) {
  const std::function<void(const Tensor&)> writes[]{
      [](const Tensor& x) { x[1].add_(1); },
      [](const Tensor& x) { x.t().slice(0, 3).add_(x.t().slice(0, 0, -3)); },
      [](const Tensor& x) { x.as_strided(300, 2).mul_(3); },
      [](const Tensor& x) { x[2].copy_(x[0] + x[1]); }, [](const Tensor& x) { neg_out(x, x); }};
  const auto fresh = [] { return arange(1000, kFloat32).view({5, 200}); };
  std::size_t done = 0;
  for (int blocks = 0; done < std::size(writes); ++blocks) {
    const Tensor x = fresh(), expected = fresh();
    std::string ending;
    {
      const auto limit = limit_blocks(blocks);
      FunctionalizeGuard guard(Remove::MutationsAndViews);
      refusal([&] {
        for (done = 0; done < std::size(writes); ++done) writes[done](x);
      });
      ending = refusal([&] { guard.finish(); });
    }
    for (std::size_t i = 0; i < done; ++i) writes[i](expected);
    if (ending == "no refusal") {
      EXPECT_TRUE(x.equal(expected)) << "with " << blocks << " blocks";
    } else {
      EXPECT_THAT(ending, HasSubstr("FunctionalizeGuard: out of memory"));
      EXPECT_TRUE(x.equal(fresh())) << "with " << blocks << " blocks";
    }
  }
}

TEST(OutOfMemory, AtTheEndSpoilsOnlyWhatItCouldNotFinish) {
  const Tensor x = zeros(1000), source = ones({2, 500});
  FunctionalizeGuard guard;
  const Tensor lost = source + 1;
  lost.resize_(3000);
  x.add_(1);
  {
    const auto limit = limit_blocks(0);
    EXPECT_THAT(refusal([&] { guard.finish(); }), HasSubstr("FunctionalizeGuard: out of memory"));
  }
  EXPECT_THAT(x.sum(), HasValues({1000}));
  EXPECT_THAT(refusal([&] { lost.sum(); }), HasSubstr("elements were lost"));
}

TEST(OutOfMemory, ForACompiledProgramsBuffersLosesNoEarlierWrite) {
  const Tensor steps = zeros(1), x = ones(1000);
  const auto step = compile([&] { return steps.add_(1), x * 2; });
  step();
  const auto limit = limit_blocks(0);
  EXPECT_THAT(refusal([&] { step(); }), HasSubstr("out of memory"));
  EXPECT_THAT(steps, HasValues({2}));
}

TEST(ThrowingMode, AtTheEndIsPassedOnAndLosesNoWrite) {
  const Tensor x = zeros(2);
  Tensor y;
  const Refusing mode;
  const auto program = [&] {
    y = zeros(2);
    y[1].add_(1), x[0].add_(2);
  };
  EXPECT_THROW(functionalize(program)(), std::runtime_error);
  EXPECT_THAT(x, HasValues({2, 0}));
  EXPECT_THAT(y, HasValues({0, 1}));
}

TEST(ThrowingMode, WhileAnotherExceptionIsInFlightIsLogged) {
  Tensor y;
  const Refusing mode;
  const auto program = [&] {
    y = zeros(2);
    y[1].add_(1);
    throw std::out_of_range("the first");
  };
  testing::internal::CaptureStderr();
  EXPECT_THROW(functionalize(program)(), std::out_of_range);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("no scatter here"));
  EXPECT_THAT(y, HasValues({0, 1}));
}

TEST(ThrowingMode, InAReadKeepsTheUpdateQueued) {
  const Tensor x = zeros(2);
  const FunctionalizeGuard guard;
  x[0].add_(1);
  {
    const Refusing mode;
    EXPECT_THROW(x.sum(), std::runtime_error);
  }
  EXPECT_THAT(x, HasValues({1, 0}));
}

}  // namespace
}  // namespace limpid::test
