#include "graph/compiler/recording/recorded_program.h"

namespace limpid::recording {

RecordedProgram::RecordedProgram(const Record& record, Changes changes, Inputs inputs)
    : structure_(record.structure),
      changes_(std::move(changes)),
      lowered_(lower(record, changes_, inputs)) {
  for (const Record::Place& place : record.places) offsets_.push_back(place.offset);
  for (const Record::Entry& entry : record.entries) attributes_.push_back(entry.op);
}

Likeness RecordedProgram::compare_entry(const Record& record, Index entry) const {
  const BoundOp& own = attributes_[entry];
  const void* other = record.entries[entry].op.attributes();
  if (own.attributes() == other) return Likeness::Equal;
  const Likeness likeness = own.op().compare(own.attributes(), other);
  return likeness == Likeness::OtherNumbers && changes_.attributes[entry] ? Likeness::Equal
                                                                          : likeness;
}

bool RecordedProgram::holds_for(const Record& record) const {
  for (Index place = 0; place < offsets_.size(); ++place) {
    if (!holds_for_place(record, place)) return false;
  }
  for (Index entry = 0; entry < attributes_.size(); ++entry) {
    if (compare_entry(record, entry) != Likeness::Equal) return false;
  }
  return true;
}

std::optional<Changes> RecordedProgram::changes_for(const Record& record) const {
  Changes changes = changes_;
  for (Index place = 0; place < offsets_.size(); ++place) {
    if (!holds_for_place(record, place)) changes.offsets[place] = true;
  }
  for (Index entry = 0; entry < attributes_.size(); ++entry) {
    const Likeness likeness = compare_entry(record, entry);
    if (likeness == Likeness::Different) return std::nullopt;
    if (likeness == Likeness::OtherNumbers) changes.attributes[entry] = true;
  }
  return changes;
}

}  // namespace limpid::recording
