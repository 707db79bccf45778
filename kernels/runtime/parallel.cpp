#include "kernels/runtime/parallel.h"

#include <limpid/core/error.h>

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

namespace limpid {
namespace {

// An arena is never destroyed: another thread may still be at work in it.
tbb::task_arena* arena_of(int threads) {
  static std::mutex mutex;
  static auto& arenas = *new std::map<int, tbb::task_arena>;
  const std::lock_guard lock(mutex);
  const int usable = std::min(threads, tbb::info::default_concurrency());
  return &arenas.try_emplace(usable, usable).first->second;
}

std::atomic<int> thread_count{0};
std::atomic<tbb::task_arena*> current_arena{nullptr};
constinit thread_local bool inside_parallel_for = false;

}  // namespace

void set_num_threads(int count) {
  if (count < 1) {
    throw Error("set_num_threads", "expected at least 1 thread, got " + std::to_string(count));
  }
  current_arena = arena_of(count);
  thread_count = count;
}

int get_num_threads() {
  if (thread_count == 0) set_num_threads(tbb::info::default_concurrency());
  return thread_count;
}

void kernels::parallel_for(std::int64_t count, std::int64_t grain, RangeBody body) {
  const bool divisible = count >= 2 * grain && count > 1 && !inside_parallel_for;
  const std::int64_t parts =
      divisible
          ? std::min<std::int64_t>(get_num_threads(), count / std::max<std::int64_t>(grain, 1))
          : 1;
  if (parts == 1) {
    if (count > 0) body(0, count);
    return;
  }
  const auto run_part = [&](std::int64_t part) {
    struct Inside {
      Inside() { inside_parallel_for = true; }
      ~Inside() { inside_parallel_for = false; }
    } inside;
    body(count * part / parts, count * (part + 1) / parts);
  };
  current_arena.load()->execute(
      [&] { tbb::parallel_for(std::int64_t{0}, parts, run_part, tbb::static_partitioner()); });
}

}  // namespace limpid
