// Operators while a thread or the process ends, and in a child of `fork`.
#include <process/fresh_process.h>
#include "core/mutex.h"

#include <sys/wait.h>

#include <latch>
#include <thread>

namespace limpid::test {
namespace {

// Uses workers, working memory, a guard, autograd and the generator.
bool everything_works() {
  const Tensor w = ones({300, 300}).requires_grad_();
  {
    const FunctionalizeGuard guard;
    w.mm(w).mul_(2).sum(0).mean().backward();
  }
  return w.grad().allclose(full({300, 300}, 4.0), 1e-4) && rand(3).numel() == 3;
}

// Made before the library's first use, and so destroyed after whatever that creates.
struct LastWords {
  ~LastWords() {
    if (!everything_works() || !rand(4).equal(next_draw)) std::abort();
  }
  Tensor next_draw;

  void prepare() {
    manual_seed(7);
    rand(3);
    next_draw = rand(4);
    everything_works();
    manual_seed(7);
  }
};

TEST(Lifetime, OperatorsWorkInTheDestructorOfAGlobal) {
  expect_in_fresh_process([] {
    static LastWords global;
    global.prepare();
    return true;
  });
}

TEST(Lifetime, OperatorsWorkInTheDestructorOfAThreadLocal) {
  expect_in_fresh_process([] {
    std::thread([] {
      thread_local LastWords local;
      local.prepare();
    }).join();
    return true;
  });
}

bool child_succeeds(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(Fork, WaitsUntilOtherThreadsLeaveTheirLocks) {
  detail::Mutex mutex;
  bool half_done = false;
  std::latch locked(1);
  const std::jthread other([&] {
    const std::lock_guard lock(mutex);
    half_done = true;
    locked.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    half_done = false;
  });
  locked.wait();
  EXPECT_TRUE(child_succeeds([&] {
    const std::lock_guard lock(mutex);
    return !half_done;
  }));
}

TEST(Fork, AChildComputesBesideItsParentsBusyThreads) {
#ifdef LIMPID_TEST_SANITIZED
  GTEST_SKIP() << "a sanitizer's own allocator is not safe to fork";
#endif
  const Tensor shared = ones({100}).requires_grad_();
  const auto step = [&] {
    (shared * 2).sum().backward();
    const Tensor own = zeros({100'000});
    const FunctionalizeGuard guard;
    return find_operator("add.Tensor") && own.add_(1).sum().item<int>() == 100'000;
  };
  const auto keep_busy = [&](const std::stop_token& stop) {
    while (!stop.stop_requested()) step();
  };
  const std::jthread first(keep_busy), second(keep_busy);
  for (int i = 0; i < 100; ++i) ASSERT_TRUE(child_succeeds(step));
}

}  // namespace
}  // namespace limpid::test
