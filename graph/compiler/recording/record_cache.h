// The programs of one compiled function, and the policy for which records to compile.
//
// Compiling costs as much as many calls, so a record is compiled only the second time it is seen,
// in the function's first call, or for a backend or a device. Until then it is interpreted, as in
// eager mode.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "core/mutex.h"
#include "graph/compiler/recording/recorded_program.h"

#include <unordered_map>

namespace limpid::recording {

/// One call of the function, which may run several records.
struct Tally {
  std::uint64_t call = 0;
  std::size_t records = 0, programs_made = 0;
  /// How many entries were run by a program, and how many were not.
  std::size_t compiled = 0, interpreted = 0;
};

class RecordCache {
 public:
  struct Policy {
    std::function<std::shared_ptr<const RecordedProgram>(const Record&, Changes)> compile;
    std::size_t max_programs;
    /// Whether every record must run as a program, as for a backend or a device.
    bool must_compile;
    /// Whether a program can take an entry's numbers at run time. If null, it takes no offsets
    /// either.
    bool (*takes_numbers)(const Record& record, Index entry);
  };

  explicit RecordCache(Policy policy) : policy_(std::move(policy)) {}
  /// For the CPU.
  explicit RecordCache(const CompileOptions& options);

  bool must_compile() const { return policy_.must_compile; }

  /// Empty if the call should run eagerly because the function's records do not recur, as when its
  /// sizes keep growing. An occasional call is still recorded, to see whether that has changed.
  std::optional<Tally> begin_call();
  void end_call(const Tally& tally);

  /// Null if the record is to be interpreted. Throws only if it must compile, and cannot.
  std::shared_ptr<const RecordedProgram> program_for(const Record& record, Tally& tally);

  Explanation explain() const;
  std::size_t captures() const { return captures_; }

 private:
  struct Kept {
    std::shared_ptr<const RecordedProgram> program;
    /// When it was last used, by `clock_` and by the call's number.
    std::uint64_t used, call;
    /// How many times it has been recompiled with more dynamic numbers.
    int revisions;
  };
  using Programs = std::unordered_multimap<std::size_t, Kept>;
  struct Order {
    Changes changes;
    int revisions = 0;
  };

  std::optional<Order> revise(const Record& record, Programs::iterator kept);
  bool admit(const Record& record, bool has_relatives, const Tally& tally);

  const Policy policy_;
  std::atomic<std::uint64_t> calls_{0}, misses_in_a_row_{0};
  std::atomic<std::size_t> captures_{0};

  mutable detail::Mutex mutex_;
  Programs programs_;
  /// When each record that has no program was last seen.
  std::unordered_map<std::size_t, std::uint64_t> seen_;
  std::uint64_t clock_ = 0;
  std::size_t most_records_ = 1;
};

}  // namespace limpid::recording
