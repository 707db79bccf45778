// Groups pointwise operators of the same sizes so that they run as one pass over memory. Internal
// to the library.
#pragma once

#include <limpid/core/function_ref.h>
#include "graph/compiler/executor/fused_loop.h"
#include "kernels/pointwise/pointwise.h"

#include <unordered_map>

namespace limpid::exec {

/// One operator: an inner loop, or a copy if there is none.
struct Elementwise {
  std::optional<kernels::PointwisePlan> plan;
  Place result;
  std::vector<Place> inputs;
  /// The node that the plan is for, if its numbers change.
  const ir::Node* changing = nullptr;
};

/// A fusion group under construction.
class Group {
 public:
  /// `memory_of` gives each buffer a number, the same for those that may overlap.
  explicit Group(const std::vector<std::uint32_t>& memory_of) : memory_of_(&memory_of) {}

  bool empty() const { return members_.empty(); }
  int64_t numel() const { return product(sizes_); }
  /// Whether the operator may run tile by tile after the current members.
  bool admits(const Elementwise& op) const;
  /// Whether the operator could run before all the members.
  bool is_independent(const Elementwise& op) const;
  void add(const Elementwise& op);

  /// `is_needed` says whether anything reads a buffer after the group.
  FusedLoop finish(detail::FunctionRef<bool(std::uint32_t buffer)> is_needed) const;

 private:
  /// A place as tiles of some dtype.
  struct Slot {
    Place place;
    DType dtype;
    bool written = false;
    /// The last member that uses it.
    std::size_t last = 0;
  };
  struct Member {
    std::optional<kernels::PointwisePlan> plan;
    const ir::Node* changing;
    std::size_t result;
    detail::SmallVector<std::size_t, 3> inputs;
  };

  template <class Test>
  bool any_overlapping(const Place& place, const Test& test) const;
  bool is_same(const Place& a, const Place& b) const;
  std::size_t slot_for(const Place& place, DType dtype, bool writes);

  const std::vector<std::uint32_t>* memory_of_;
  Dims sizes_;
  std::vector<Slot> slots_;
  std::unordered_map<std::uint32_t, std::vector<std::size_t>> slots_in_;
  std::vector<Member> members_;
  std::size_t loads_ = 0;
};

}  // namespace limpid::exec
