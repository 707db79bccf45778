#include "core/mutex.h"

#include <pthread.h>

#include <atomic>
#include <thread>

namespace limpid::detail {
namespace {

constinit std::mutex forking;
constinit std::atomic<bool> fork_is_waiting{false};
// The threads that hold at least one Mutex, or are queued for one.
constinit std::atomic<int> holders{0};
constinit thread_local int locks_held = 0;

void join_holders() {
  for (++holders; fork_is_waiting; ++holders) {
    --holders;
    const std::lock_guard wait_for_fork(forking);
  }
}

int own_share() { return locks_held > 0 ? 1 : 0; }

void before_fork() {
  forking.lock();
  fork_is_waiting = true;
  while (holders > own_share()) std::this_thread::yield();
}

void after_fork() {
  fork_is_waiting = false;
  forking.unlock();
}

void after_fork_in_child() {
  holders = own_share();  // Another thread may have been between `++holders` and `--holders`.
  after_fork();
}

// Registered after the allocator's, so that `before_fork` runs first: holders may need to allocate.
[[gnu::constructor(102)]] void handle_forks() {
  pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

}  // namespace

void Mutex::lock() {
  if (locks_held++ == 0) join_holders();
  mutex_.lock();
}

void Mutex::unlock() {
  mutex_.unlock();
  if (--locks_held == 0) --holders;
}

}  // namespace limpid::detail
