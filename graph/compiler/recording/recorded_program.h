// The optimised program for all records of one structure. It holds no tensor, and threads may run
// it at once.
#pragma once

#include "functionalize/written_regions.h"
#include "graph/compiler/executor/executor.h"
#include "graph/compiler/recording/lowering.h"

namespace limpid::recording {

class RecordedProgram {
 public:
  RecordedProgram(const Record& record, Changes changes, const CompileOptions& options);

  bool has_structure_of(const Record& record) const { return structure_ == record.structure; }
  /// This and the methods below take a record with the program's structure.
  bool holds_for(const Record& record) const;
  /// What must be dynamic for the program to fit the record. Empty if more than numbers differ.
  std::optional<Changes> changes_for(const Record& record) const;

  /// False if the optimised graph would write more than the record does. Its copy of a whole cache
  /// would be slower than eager mode, and could undo another thread's write to the rest.
  bool can_run() const { return executor_ != nullptr || backend_; }
  /// Gives the kept storages their contents. If it throws, `has_written` says whether any may
  /// have changed.
  void run(const Record& record, bool& has_written) const;

  Explanation explanation() const { return executor_ ? executor_->explanation() : Explanation(); }

 private:
  bool holds_for_place(const Record& record, Index place) const {
    const Index anchor = lowered_.anchors[place];
    return record.places[place].offset ==
           (anchor == kNone ? offsets_[place] : record.places[anchor].offset);
  }
  Likeness compare_entry(const Record& record, Index entry) const;
  bool writes_only_what_the_record_does() const;
  void run_executor(const Record& record, bool& has_written) const;
  void run_backend(const Record& record) const;

  std::vector<int64_t> structure_, offsets_;
  std::vector<BoundOp> attributes_;
  Changes changes_;
  Lowered lowered_;

  std::unique_ptr<const exec::Executor> executor_;
  /// For each output, whether a storage can take over the executor's buffer as it is.
  std::vector<bool> hands_over_;
  std::function<void(Operands, Results&)> backend_;
  /// For each output of a backend, the parts that are copied to a storage from outside.
  std::vector<detail::functional::WrittenRegions> regions_;
};

}  // namespace limpid::recording
