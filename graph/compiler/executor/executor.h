// The built-in executor for pure graphs. Internal to the library.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "core/mutex.h"
#include "graph/compiler/schedule.h"

#include <atomic>

namespace limpid::exec {

/// Whether a guard, a mode or Meta must see each operator that this thread calls on tensors with
/// these keys.
inline bool is_watched(KeySet keys) {
  const detail::ThreadState& thread = detail::thread_state;
  return thread.mode != nullptr ||
         (keys | thread.included) - (Key::Track | Key::Autograd) != KeySet();
}

/// Threads may call it at once. In steady state a call allocates only its outputs.
class Executor {
 public:
  /// `pure` must outlive this. The outputs with destinations are written there, or else returned.
  Executor(const Graph& pure, std::span<const ir::Destination> destinations,
           const CompileOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { delete spare_.load(); }

  /// Runs the pure graph operator by operator if the call is watched.
  void operator()(Operands inputs, Results& outputs) const;

  /// The storages of the outputs that alias no input or constant.
  using Made = detail::SmallVector<detail::Ref<detail::Storage>, 8>;
  struct Input {
    std::byte* first;
    detail::Storage* storage;

    static Input of(const Tensor& tensor) {
      return {detail::data(tensor), &tensor.impl()->storage()};
    }
  };
  /// Each used input must have the layout of the graph's input. `attributes` holds the attributes
  /// of the changing nodes. `has_started` is set once its buffers are allocated.
  void run(const Input* inputs, Made& made, const void* const* attributes = nullptr,
           bool* has_started = nullptr) const;
  /// Where an output's first element is after such a run.
  const std::byte* address(const Place& output, const Input* inputs, const Made& made) const;
  /// For an output that lies in one of those storages.
  detail::Storage& made_storage(const Place& output, const Made& made) const;
  Tensor made_output(std::size_t position, const Made& made) const;

  const Explanation& explanation() const { return explanation_; }
  /// The graph after reinplacing.
  const Graph& graph() const { return imperative_.graph; }
  const Schedule& schedule() const { return schedule_; }

 private:
  class Lease;

  const Graph& pure_;
  Explanation explanation_;
  ir::Imperative imperative_;
  Schedule schedule_;
  std::vector<std::uint32_t> used_inputs_, output_buffers_;
  /// For each input, what a run does to its storage.
  std::vector<detail::Access> accesses_;
  /// Null if weights are not packed.
  std::unique_ptr<PackedWeights> weights_;
  /// Idle runs: one in a lock-free slot, and the rest under the mutex.
  mutable std::atomic<Run*> spare_{nullptr};
  mutable detail::Mutex mutex_;
  mutable std::vector<std::unique_ptr<Run>> idle_;
};

}  // namespace limpid::exec
