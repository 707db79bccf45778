// Deferred calls, in the order in which they would have reached the CPU or a device.
//
// Their tensors have eager's geometry and storages, so a view needs no entry: an operand is a place
// in a storage. A result's storage has no bytes until the record runs, and gets none if nothing
// outside the record refers to it by then.
#pragma once

#include <limpid/dispatch/call.h>

#include <vector>

namespace limpid::recording {

using Index = std::uint32_t;
inline constexpr Index kNone = UINT32_MAX;

/// Calls `visit(tensor, access)` on each operand, absent ones too, and then on any `out`.
template <class Visit>
void for_each_tensor(const Call& call, const Visit& visit) {
  using detail::Access;
  const std::size_t count = call.operands.size();
  for (std::size_t i = 0; i < count; ++i) {
    const bool writes =
        call.form == Form::InPlace &&
        (call.op->writes_operands ? call.op->schema.parameter_of(i, count).is_written : i == 0);
    visit(call.operands[i], writes ? Access::Write : Access::Read);
  }
  if (call.form == Form::Out) visit(*call.out, Access::Write);
}

/// A record runs once it has this many places.
inline constexpr std::size_t kMostPlaces = 1 << 15;

struct Record {
  struct Memory {
    detail::Ref<detail::Storage> storage;
    /// Whether it belongs to a result. If so, it counts as written.
    bool made;
    bool written;
    /// Whether its contents are needed afterwards. Known once the record is closed.
    bool kept = true;
    Index last_entry = 0;
  };
  struct Place {
    /// kNone for an absent operand.
    Index memory;
    /// Where its dtype, sizes and strides begin in `structure`.
    Index layout;
    int64_t offset;
  };
  /// Its places are the operands, then any `out`, then the results.
  struct Entry {
    BoundOp op;
    Form form;
    bool on_values;
    Index first_place, first_result, end;

    Index end_of_operands() const { return first_result - (form == Form::Out ? 1 : 0); }
    /// The call that it stands for, on tensors for its places up to the results.
    Call call(Operands tensors) const;
  };

  bool empty() const { return entries.empty(); }
  /// Adds a place for the entry that is added next.
  void add_place(Index memory, const Spec& spec);
  void add_absent_place();
  void add_entry(const Call& call, Index first_place, Index first_result);
  /// Decides which storages are kept, and completes `structure` and `hash`.
  void close();
  /// Makes the calls one by one, as eager mode would have.
  void interpret();
  void interpret(const Entry& entry);
  /// Keeps the vectors' memory for the next record.
  void clear();

  /// The original stride of a dimension of size 1 is not preserved.
  Spec spec(Index place) const;

  std::vector<Memory> memories;
  std::vector<Place> places;
  std::vector<Entry> entries;
  /// All that two records must have in common to share a program. Attributes and offsets, which may
  /// change from call to call, are not part of it.
  std::vector<int64_t> structure;
  std::size_t hash = 0;
};

}  // namespace limpid::recording
