// What `manual_seed` means for other threads.
#include <support/matchers.h>

#include <future>
#include <latch>
#include <set>
#include <thread>

namespace limpid::test {
namespace {

using Numbers = std::vector<float>;

Numbers draw() { return rand(4).to_vector<float>(); }
Numbers draw_on_a_new_thread() { return std::async(std::launch::async, draw).get(); }

TEST(Seeds, ReachNewThreadsWhichEachGetNumbersOfTheirOwn) {
  const auto run = [](std::uint64_t seed) {
    manual_seed(seed);
    return std::vector{draw(), draw_on_a_new_thread(), draw_on_a_new_thread()};
  };
  const std::vector<Numbers> first = run(1), other = run(2);
  EXPECT_EQ(run(1), first);
  std::set<Numbers> distinct(first.begin(), first.end());
  distinct.insert(other.begin(), other.end());
  EXPECT_EQ(distinct.size(), 6);
}

TEST(Seeds, RestartAThreadThatHasDrawnEvenUnderItsGuard) {
  manual_seed(3);
  const Numbers expected = draw_on_a_new_thread();
  for (const bool guarded : {false, true}) {
    std::latch drawn(1), seeded(1);
    auto worker = std::async(std::launch::async, [&] {
      std::optional<FunctionalizeGuard> guard;
      if (guarded) guard.emplace();
      draw();
      drawn.count_down();
      seeded.wait();
      return draw();
    });
    drawn.wait();
    manual_seed(3);
    seeded.count_down();
    EXPECT_EQ(worker.get(), expected) << guarded;
  }
}

TEST(Seeds, LeaveAThreadThatSeededItself) {
  manual_seed(4);
  const Numbers expected = draw();
  manual_seed(4);
  std::thread([] { manual_seed(5); }).join();
  EXPECT_EQ(draw(), expected);
}

}  // namespace
}  // namespace limpid::test
