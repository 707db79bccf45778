// Each thread has a generator of its own, so drawing takes no lock. A thread that has never called
// `manual_seed` follows the process's latest seed, from which it derives a stream of its own.
#include <limpid/dispatch/ops/generator.h>

#include <limpid/dispatch/ops/literals.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/random.h>
#include "core/check.h"
#include "core/mutex.h"
#include "core/per_thread.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"

#include <unistd.h>

#include <random>

namespace limpid {
namespace {

struct ProcessSeed {
  detail::Mutex mutex;
  std::atomic<std::uint64_t> calls{0};  ///< Of `manual_seed`.
  std::uint64_t seed = 0;
  std::uint64_t streams = 0;  ///< How many threads have derived one from this seed.
};

constinit ProcessSeed process;

struct Generator {
  Tensor state;
  bool has_own_seed = false;
  std::uint64_t calls_seen = 0;

  bool is_stale() const { return !has_own_seed && calls_seen != process.calls; }

  int64_t next_stream() {
    const std::lock_guard lock(process.mutex);
    calls_seen = process.calls;
    std::seed_seq mixer{process.seed, process.seed >> 32, process.streams++};
    std::uint32_t halves[2];
    mixer.generate(halves, halves + 2);
    return static_cast<int64_t>(std::uint64_t{halves[0]} << 32 | halves[1]);
  }

  void restart(int64_t seed) const {
    detail::await_recorded(state.impl()->storage(), detail::Access::Write);
    detail::data<int64_t>(state)[ops::kSeed] = seed;
    detail::data<int64_t>(state)[ops::kDraws] = 0;
  }
};

int64_t system_seed() {
  int64_t seed = 0;
  require(getentropy(&seed, sizeof seed) == 0, "the system gave no random seed");
  return seed;
}

// On Meta and in a capture nothing is really drawn or seeded.
bool only_pretends() {
  const detail::ThreadState& thread = detail::thread_state;
  return thread.is_active(Key::Meta) || thread.included.has(Key::Capture);
}

}  // namespace

Tensor generator_state() {
  Generator& own = detail::per_thread<Generator>();
  if (!own.state.defined()) {
    const int64_t seed = own.is_stale() && !only_pretends() ? own.next_stream() : system_seed();
    own.state = detail::allocate({Dims{ops::kStateSize}, kInt64});
    own.restart(seed);
  } else if (own.is_stale() && !only_pretends()) {
    if (detail::thread_state.scope == 0) {
      own.restart(own.next_stream());
    } else if (detail::thread_state.is_active(Key::Functionalize)) {  // The guard holds the value.
      own.state.copy_(tensor({own.next_stream(), int64_t{0}}));
    }
  }
  return own.state;
}

void manual_seed(std::uint64_t seed) {
  if (!only_pretends()) {
    detail::per_thread<Generator>().has_own_seed = true;
    const std::lock_guard lock(process.mutex);
    process.seed = seed;
    process.streams = 0;
    ++process.calls;
  }
  with_op_name("manual_seed", [&] {
    ops::state_for(kCPU).copy_(tensor({static_cast<int64_t>(seed), int64_t{0}}));
  });
}

// A draw on Meta computes nothing, so it leaves the real state alone. In a capture everything is on
// Meta, and the real state becomes an input of the graph.
Tensor ops::state_for(Device device) {
  const detail::ThreadState& thread = detail::thread_state;
  const bool on_meta = device == kMeta || thread.is_active(Key::Meta);
  if (!on_meta || thread.is_active(Key::Capture)) return generator_state();
  return zeros(Dims{kStateSize}, dtype(kInt64).device(kMeta));
}

}  // namespace limpid
