// How much memory the library asks the system for, and what happens when there is no more.
#include <process/fresh_process.h>

#include <sys/resource.h>

#include <fstream>

namespace limpid::test {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

class Memory : public ::testing::Test {
 protected:
  void SetUp() override {
#ifdef LIMPID_TEST_SANITIZED
    GTEST_SKIP() << "a sanitizer replaces the allocator";
#endif
    empty_cache();
  }
};

int64_t address_space() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

// The refusal of `body`, if the process may grow by only so many bytes.
std::string with_room_for(int64_t bytes, const std::function<void()>& body) {
  const int threads = get_num_threads();
  set_num_threads(1);
  empty_cache();
  rlimit before{};
  getrlimit(RLIMIT_AS, &before);
  const rlimit tight{static_cast<rlim_t>(address_space() + bytes), before.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  std::string outcome = refusal(body);
  setrlimit(RLIMIT_AS, &before);
  set_num_threads(threads);
  return outcome;
}

TEST_F(Memory, AGrowingTensorLeavesNoTrailOfBlocks) {
  for (int round = 0; round < 30; ++round) {
    Tensor kept;
    for (int64_t quarters = 1; quarters <= 100; ++quarters) {
      kept = empty(quarters * kMegabyte / 4, kUInt8);
    }
    ASSERT_LT(bytes_cached(), 4 * kept.nbytes()) << round;
  }
}

TEST_F(Memory, ALoopOverFixedSizesSoonNeedsNoNewMemory) {
  const auto step = [] {
    for (const int64_t megabytes : {3, 4, 5, 7, 6, 2, 9}) {
      const Tensor a = empty(megabytes * kMegabyte, kUInt8), b = empty(megabytes * 100'000, kUInt8);
    }
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
  };
  for (int i = 0; i < 5; ++i) step();
  const int64_t faults = step();
  for (int i = 0; i < 100; ++i) step();
  EXPECT_LT(step() - faults, 100);  // Each new block would cost one.
}

TEST_F(Memory, EmptyCacheReturnsTheAddressSpace) {
  empty(kMegabyte);
  empty_cache();
  const int64_t before = address_space();
  for (const int64_t megabytes : {1, 20, 3}) empty(megabytes * kMegabyte, kUInt8);
  EXPECT_GE(bytes_cached(), 24 * kMegabyte);
  empty_cache();
  EXPECT_EQ(bytes_cached(), 0);
  EXPECT_LT(address_space() - before, kMegabyte);
}

TEST_F(Memory, ReductionsOfNarrowDTypesMakeNoWideCopy) {
  const Tensor bytes = zeros(4 * kMegabyte, kUInt8), halves = zeros(4 * kMegabyte, kFloat16);
  const auto reduce = [&] {
    bytes.argmax(), bytes.view({-1, 4}).min(0), bytes.topk(3), bytes.sum();
    halves.std(), halves.logsumexp(0);
  };
  EXPECT_EQ(with_room_for(4 * kMegabyte, reduce), "no refusal");
}

TEST_F(Memory, RunningOutIsAnErrorWhoeverAllocates) {
  const Tensor many = zeros(1).expand(256 * kMegabyte);
  EXPECT_EQ(with_room_for(kMegabyte, [&] { many.to_vector<float>(); }), "to_vector: out of memory");
  EXPECT_THAT(with_room_for(kMegabyte, [&] { many.argsort(); }), HasSubstr("out of memory"));
}

TEST_F(Memory, AnOptimiserStepIsMadeWholeOrNotAtAll) {
  for (const bool guarded : {false, true}) {
    const Tensor small = ones(4).requires_grad_();
    const Tensor large = ones(kMegabyte / 2, kBFloat16).requires_grad_();
    optim::AdamW optimizer({small, large}, {.lr = 0.5});
    (small.sum() + large.sum()).backward();
    const auto step = guarded ? std::function<void()>(functionalize([&] { optimizer.step(); }))
                              : [&] { optimizer.step(); };
    int refusals = 0;
    for (int64_t room = kMegabyte / 2; with_room_for(room, step) != "no refusal";
         room += kMegabyte) {
      ASSERT_THAT(small, HasValues({1, 1, 1, 1})) << room;
      ASSERT_THAT(optimizer.state().at("1.step"), HasValues({0})) << room;
      ASSERT_LT(++refusals, 100);
    }
    EXPECT_GT(refusals, 0);
    EXPECT_THAT(stack({small.max(), large.max().to(kFloat32)}), HasValues({0.495, 0.495}, 1e-3));
  }
}

}  // namespace
}  // namespace limpid::test
