// Runs a pure graph as fast as the library can. Internal to the library.
#pragma once

#include <limpid/graph/compile.h>
#include <limpid/graph/executor/schedule.h>

#include <atomic>
#include <mutex>

namespace limpid::exec {

/// Threads may call it at once. In steady state a call allocates only its outputs.
class Executor {
 public:
  /// `pure` must outlive this. The outputs with destinations are written there, or else returned.
  Executor(const Graph& pure, std::span<const ir::Destination> destinations,
           const CompileOptions& options);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { delete spare_.load(); }

  void operator()(Operands inputs, Results& outputs) const;

  const Explanation& explanation() const { return explanation_; }
  /// With its writes put back.
  const Graph& graph() const { return imperative_.graph; }
  const Schedule& schedule() const { return schedule_; }

 private:
  class Lease;

  const Graph& pure_;
  Explanation explanation_;
  ir::Imperative imperative_;
  Schedule schedule_;
  std::vector<std::uint32_t> used_inputs_, output_buffers_;
  /// Runs that no thread is using: one that takes no lock, and the rest.
  mutable std::atomic<Run*> spare_{nullptr};
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Run>> idle_;
};

}  // namespace limpid::exec
