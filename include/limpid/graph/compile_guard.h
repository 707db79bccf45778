// Compiles the operators that a block of code calls; see docs/compile.md.
//
//   for (const Batch& batch : batches) {
//     const CompileGuard guard;
//     train_on(batch);  // records
//   }                   // runs
#pragma once

#include <limpid/functionalize/guard.h>
#include <limpid/graph/explanation.h>
#include <limpid/graph/partition.h>

namespace limpid {

/// Turns a pure graph into a function from its inputs to its outputs. The graph outlives the
/// function, which must not write to the inputs and may keep what it returns. An unused input may
/// be undefined; return an undefined tensor for an empty output slot.
using Backend =
    std::function<std::function<std::vector<Tensor>(const std::vector<Tensor>&)>(const Graph&)>;

struct CompileOptions {
  /// Merges common subexpressions, folds constants and drops copies that change nothing.
  bool simplify = true;
  bool reinplace = true;
  bool fuse = true;
  /// Keeps a copy of each weight that does not change, in the layout that its kernel reads fastest.
  bool pack_weights = true;
  /// For a frozen function with results that require gradients.
  Partitioner partitioner = min_cut;
  /// How many programs to cache, counted in distinct kinds of call.
  std::size_t max_programs = 8;
  /// Captures the function once for each kind of input, and never runs its C++ again. Only for a
  /// function that depends on nothing but its arguments and the elements of tensors.
  bool frozen = false;
  /// Replaces the built-in executor, so `reinplace`, `fuse` and `pack_weights` do not apply.
  Backend backend;
  /// What is removed from the graphs that `backend` gets.
  Remove remove = Remove::Mutations;
};

namespace recording {
class RecordCache;
class Recorder;
}  // namespace recording

/// A thread-safe cache of compiled programs, and the options to compile with. Copies share it.
class CompileCache {
 public:
  explicit CompileCache(const CompileOptions& options = {});

  /// The copies that the latest call's programs made.
  Explanation explain() const;
  /// How many calls have compiled a program.
  std::size_t captures() const;

 private:
  friend class CompileGuard;
  std::shared_ptr<recording::RecordCache> programs_;
};

/// Records this thread's operators, and runs an optimised program for them when a value is read or
/// the guard ends. A nested guard joins the outer one, unless it has a backend.
class [[nodiscard]] CompileGuard {
 public:
  /// Uses the default options, and a cache that all such guards share.
  CompileGuard();
  explicit CompileGuard(const CompileCache& cache);
  /// Uses a private cache, which is destroyed with the guard.
  explicit CompileGuard(const CompileOptions& options) : CompileGuard(CompileCache(options)) {}
  CompileGuard(const CompileGuard&) = delete;
  CompileGuard& operator=(const CompileGuard&) = delete;
  /// As `finish`, but logs the failure instead if an exception is already in flight.
  ~CompileGuard() noexcept(false);

  /// Ends the guard early. Throws if a backend does, or if memory runs out.
  void finish();

 private:
  std::shared_ptr<recording::RecordCache> programs_;
  recording::Recorder* recorder_ = nullptr;  // Null if it records nothing of its own.
  int exceptions_;
};

}  // namespace limpid
