// An operator runs in its caller's oneTBB arena, which is the host's or else one that oneTBB gives
// each thread. So callers never queue behind each other: one that gets no worker does all its work.
#include "kernels/runtime/parallel.h"

#include <limpid/core/error.h>
#include <limpid/dispatch/keys.h>
#include "core/mutex.h"
#include "core/per_thread.h"
#include "kernels/runtime/scratch.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <string>

namespace limpid {
namespace {

constinit detail::Mutex first_use;
// Both are 0 until they are first needed.
constinit std::atomic<int> processor_count{0}, thread_limit{0};
constinit std::atomic<bool> used_workers{false};
// A child of `fork` has none of its parent's workers, and may find oneTBB's locks taken.
constinit bool lost_workers = false;
constinit thread_local bool inside_parallel_for = false;

[[gnu::constructor(101)]] void handle_forks() {
  pthread_atfork(nullptr, nullptr, [] { lost_workers = used_workers; });
}

int processors() {
  if (processor_count == 0) {
    const std::lock_guard lock(first_use);
    processor_count = tbb::info::default_concurrency();
  }
  return processor_count;
}

// OpenMP allows a list, such as "4,2", whose first number is for the outermost level.
int default_limit() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long asked = text != nullptr ? std::strtol(text, nullptr, 10) : 0;
  return asked >= 1 && asked < processors() ? static_cast<int>(asked) : processors();
}

// An arena wakes a worker for each of its slots, however few the tasks. So a limit below the number
// of processors needs a smaller arena than the one that oneTBB gives a thread.
struct SmallArena {
  std::optional<tbb::task_arena> arena;

  tbb::task_arena& of(int threads) {
    if (!arena || arena->max_concurrency() != threads) arena.emplace(threads);
    return *arena;
  }
};

// A host with an arena, a task or a scheduler handle of its own decides where work runs. An arena
// of ours would also make its `tbb::finalize` fail.
bool host_schedules() {
  using tbb::global_control;
  return tbb::this_task_arena::max_concurrency() != processors() ||
         tbb::task::current_context() != nullptr ||
         global_control::active_value(global_control::scheduler_handle) != 0;
}

}  // namespace

void set_num_threads(int count) {
  if (count < 1) {
    throw Error("set_num_threads", "expected at least 1 thread, got " + std::to_string(count));
  }
  thread_limit = count;
}

int get_num_threads() {
  int limit = thread_limit;
  if (limit == 0 && thread_limit.compare_exchange_strong(limit, default_limit())) {
    limit = thread_limit;
  }
  if (limit == 1 || lost_workers) return 1;
  const int all = processors(), slots = tbb::this_task_arena::max_concurrency();
  return slots < all ? std::min(limit, slots) : limit;
}

void kernels::parallel_for(std::int64_t count, std::int64_t grain, RangeBody body) {
  const bool divisible = count >= 2 * grain && count > 1 && !inside_parallel_for;
  const int threads = divisible ? get_num_threads() : 1;
  if (threads == 1) {
    if (count > 0) body(0, count);
    return;
  }
  if (!used_workers) used_workers = true;
  const auto parts = std::min<std::int64_t>(threads, count / std::max<std::int64_t>(grain, 1));
  // Isolated, so that a host which cancels its own tasks cannot leave a result half computed.
  // `fp_settings` gives the workers this thread's rounding mode and treatment of denormals.
  using Context = tbb::task_group_context;
  Context context(Context::isolated, Context::fp_settings);
  const auto run_part = [&](std::int64_t part) {
    const detail::Setting inside(inside_parallel_for, true);
    body(count * part / parts, count * (part + 1) / parts);
  };
  const auto run_all = [&] {
    tbb::parallel_for(std::int64_t{0}, parts, run_part, tbb::static_partitioner(), context);
  };
  if (threads < processors() && !host_schedules()) {
    detail::per_thread<SmallArena>().of(threads).execute(run_all);
  } else {  // While this thread waits for its last part, it must not take up a task of the host's.
    tbb::this_task_arena::isolate(run_all);
  }
}

void kernels::parallel_for_balanced(std::int64_t count, std::int64_t grain, RangeBody body) {
  const auto parts =
      count < 2 * grain ? 1 : std::min<std::int64_t>(get_num_threads(), count / grain);
  if (parts == 1) return parallel_for(count, count, body);
  struct alignas(64) Stretch {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };
  Scratch<Stretch, 16> stretches(parts);
  for (std::int64_t i = 0; i < parts; ++i) {
    stretches[i].next.store(count * i / parts, std::memory_order_relaxed);
    stretches[i].end = count * (i + 1) / parts;
  }
  parallel_for(parts, 1, [&](std::int64_t own, std::int64_t) {
    for (std::int64_t i = 0; i < parts; ++i) {
      auto& [next, end] = stretches[(own + i) % parts];
      while (next.load(std::memory_order_relaxed) < end) {
        const std::int64_t begin = next.fetch_add(grain, std::memory_order_relaxed);
        if (begin < end) body(begin, std::min(begin + grain, end));
      }
    }
  });
}

}  // namespace limpid
