// Operators beside a host's own threads and its own use of oneTBB.
#include <process/fresh_process.h>
#include "kernels/runtime/parallel.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>

#include <cfenv>
#include <future>
#include <latch>
#include <mutex>
#include <set>
#include <thread>

namespace limpid::test {
namespace {

using kernels::parallel_for;

constexpr std::chrono::seconds kPatience{60};

bool large_operator_is_right() { return ones({1000, 1000}).add(1).sum().item<float>() == 2e6; }

TEST(Scheduling, AnOperatorDoesNotWaitForAnotherThreadsOperator) {
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  std::counting_semaphore<> started(0);
  const std::jthread busy([&] {
    parallel_for(1024, 1, [&](int64_t, int64_t) {
      started.release();
      released.wait();
    });
  });
  started.acquire();
  // More callers than any one arena has room for.
  std::vector<std::future<bool>> others(get_num_threads() + 1);
  for (auto& other : others) other = std::async(std::launch::async, large_operator_is_right);
  for (auto& other : others) EXPECT_EQ(other.wait_for(kPatience), std::future_status::ready);
  release.set_value();
  for (auto& other : others) EXPECT_TRUE(other.get());
}

TEST(Scheduling, BalancedRangesCoverEachItemOnce) {
  for (const int64_t grain : {1, 7, 600}) {
    std::vector<std::atomic<int>> visits(1000);
    kernels::parallel_for_balanced(1000, grain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), 1000);
  }
}

TEST(Scheduling, WorkStaysInTheHostsArena) {
  std::mutex mutex;
  std::set<int> arena_sizes;
  for (const int slots : {1, 3}) {
    tbb::task_arena(slots).execute([&] {
      parallel_for(1024, 1, [&](int64_t, int64_t) {
        const std::lock_guard lock(mutex);
        arena_sizes.insert(tbb::this_task_arena::max_concurrency());
      });
    });
  }
  EXPECT_THAT(arena_sizes, ElementsAre(1, 3));
  EXPECT_EQ(tbb::task_arena(1).execute(get_num_threads), 1);
}

TEST(Scheduling, AHostThatCancelsItsTasksStillGetsWholeResults) {
  tbb::task_group group;
  std::atomic<int64_t> covered = 0;
  group.run_and_wait([&] {
    group.cancel();
    parallel_for(1024, 1, [&](int64_t begin, int64_t end) { covered += end - begin; });
  });
  EXPECT_EQ(covered, 1024);
}

TEST(Scheduling, WorkersTakeTheCallersRoundingMode) {
  if (get_num_threads() < 2) GTEST_SKIP() << "needs two threads";
  for (const int mode : {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::latch both(2);  // So that a worker runs one of the parts.
    int seen[2];
    parallel_for(2, 1, [&](int64_t part, int64_t) {
      both.arrive_and_wait();
      seen[part] = std::fegetround();
    });
    EXPECT_THAT(seen, ElementsAre(mode, mode));
  }
}

TEST(Scheduling, TheHostCanFinalizeTbbAndGoOn) {
  expect_in_fresh_process([] {
    for (const int threads : {tbb::info::default_concurrency(), 2}) {
      set_num_threads(threads);
      tbb::task_scheduler_handle handle{tbb::attach()};
      if (!large_operator_is_right() || !tbb::finalize(handle, std::nothrow)) return false;
    }
    return large_operator_is_right();
  });
}

TEST(Scheduling, OmpNumThreadsIsTheDefault) {
  const int all = tbb::info::default_concurrency();
  const std::pair<const char*, int> cases[]{{"1", 1}, {"1,4", 1}, {"0", all}, {"many", all}};
  for (const auto& each : cases) {
    expect_in_fresh_process([&] {
      setenv("OMP_NUM_THREADS", each.first, 1);
      return get_num_threads() == each.second;
    });
  }
}

}  // namespace
}  // namespace limpid::test
