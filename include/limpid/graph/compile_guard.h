// Compiles the operators that a stretch of code calls; see docs/compile.md.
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

/// Turns a pure graph, which outlives the result, into a function from its inputs to its outputs.
/// That may not write to the inputs, and may keep what it returns. An unused input may be
/// undefined, and an empty output slot takes an undefined tensor.
using Backend =
    std::function<std::function<std::vector<Tensor>(const std::vector<Tensor>&)>(const Graph&)>;

struct CompileOptions {
  /// Merges common subexpressions, folds constants and drops copies that change nothing.
  bool simplify = true;
  bool reinplace = true;
  bool fuse = true;
  /// For a frozen function with results that require gradients.
  Partitioner partitioner = min_cut;
  /// For how many kinds of call the programs are kept.
  std::size_t max_programs = 8;
  /// Captures the function once for each kind of input, and runs its C++ no more. Only for one that
  /// depends on nothing but its arguments and the elements of tensors.
  bool frozen = false;
  /// Runs the graphs in place of the built-in executor, which is what reinplaces and fuses.
  Backend backend;
  /// What the graphs that `backend` gets are free of.
  Remove remove = Remove::Mutations;
};

namespace recording {
class RecordCache;
class Recorder;
}  // namespace recording

/// The programs that guards have made, and the options for more. Copies share them, and threads may
/// use it at once.
class CompileCache {
 public:
  explicit CompileCache(const CompileOptions& options = {});

  /// The copies that the latest call's programs made.
  Explanation explain() const;
  /// How many calls have had to make a program.
  std::size_t captures() const;

 private:
  friend class CompileGuard;
  std::shared_ptr<recording::RecordCache> programs_;
};

/// Records this thread's operators, and runs an optimised program for them when a value is read or
/// the guard ends. Inside another it joins that one, unless it has a backend.
class [[nodiscard]] CompileGuard {
 public:
  /// With the default options, and programs that all such guards share.
  CompileGuard();
  explicit CompileGuard(const CompileCache& cache);
  /// With programs of its own, which end with it.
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
