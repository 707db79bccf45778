// The program for all records of one structure. It holds none of the user's tensors.
#pragma once

#include <limpid/graph/explanation.h>
#include "graph/compiler/recording/lowering.h"

namespace limpid::recording {

class RecordedProgram {
 public:
  RecordedProgram(const Record& record, Changes changes, Inputs inputs);
  RecordedProgram(const RecordedProgram&) = delete;
  RecordedProgram& operator=(const RecordedProgram&) = delete;
  virtual ~RecordedProgram() = default;

  bool has_structure_of(const Record& record) const { return structure_ == record.structure; }
  /// This and the methods below take a record with the program's structure.
  virtual bool holds_for(const Record& record) const;
  /// What must be dynamic for the program to fit the record. Empty if more than numbers differ.
  std::optional<Changes> changes_for(const Record& record) const;

  /// If not, the record is to be interpreted.
  virtual bool can_run() const { return true; }
  /// Gives the kept storages their contents. If it throws, `has_written` says whether any may
  /// have changed.
  virtual void run(const Record& record, bool& has_written) const = 0;

  virtual Explanation explanation() const { return {}; }

 private:
  bool holds_for_place(const Record& record, Index place) const {
    const Index anchor = lowered_.anchors[place];
    return record.places[place].offset ==
           (anchor == kNone ? offsets_[place] : record.places[anchor].offset);
  }
  Likeness compare_entry(const Record& record, Index entry) const;

  std::vector<int64_t> structure_, offsets_;
  std::vector<BoundOp> attributes_;
  Changes changes_;

 protected:
  Lowered lowered_;
};

}  // namespace limpid::recording
