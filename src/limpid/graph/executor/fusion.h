// Pointwise operators over one set of sizes, run as one pass over memory. Internal to the library.
//
// Each operator's own vector loop runs over a tile that stays in the cache. A result that nothing
// outside the group reads lives only in such a tile.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/executor/step.h>
#include <limpid/kernels/pointwise.h>
#include <limpid/kernels/strided_loop.h>

#include <unordered_map>

namespace limpid::exec {

/// One operator: an inner loop, or a copy if there is none.
struct Elementwise {
  std::optional<kernels::PointwisePlan> plan;
  Place result;
  std::vector<Place> inputs;
};

/// A group, ready to run.
class FusedLoop {
 public:
  void run(Bases bases) const;

  /// Whether `run_part` can serve, for a group that follows a product with this result.
  bool prepare_parts(const Place& product);
  /// Runs on part of the matrix that `prepare_parts` was given.
  void run_part(Bases bases, int64_t row, int64_t col, int64_t rows, int64_t cols) const;

  /// Those in memory. The written ones come first.
  const std::vector<Place>& places() const { return places_; }
  std::size_t written() const { return written_; }

 private:
  friend class Group;

  /// Tiles are numbered through the places and on through the registers.
  struct Instruction {
    decltype(kernels::InnerLoop::run) loop;
    std::array<kernels::Parameter, kernels::InnerLoop::kMaxParameters> parameters;
    std::uint32_t result;
    std::array<std::uint32_t, kernels::InnerLoop::kMaxInputs> inputs;
  };
  struct Address {
    std::uint32_t buffer;
    int64_t offset, element_size, row_stride;
  };

  void run_tile(void* const* memory, int64_t count) const;

  Dims sizes_;
  std::vector<Instruction> instructions_;
  std::vector<Place> places_;
  std::vector<DType> tile_dtypes_;
  std::vector<Address> addresses_;
  std::size_t written_ = 0, registers_ = 0;
  int64_t work_ = 0, count_ = 0;
  /// Whether it is a long chain over long runs, where fetching ahead pays.
  bool streams_ = false;
  /// Null if every place is one short run.
  std::unique_ptr<kernels::StridedLoop> loop_;
};

/// A group that is being gathered.
class Group {
 public:
  /// `memory_of` gives each buffer a number, the same for those that may overlap.
  explicit Group(const std::vector<std::uint32_t>& memory_of) : memory_of_(&memory_of) {}

  bool empty() const { return members_.empty(); }
  int64_t numel() const { return product(sizes_); }
  /// Whether the operator may run tile by tile after those here.
  bool admits(const Elementwise& op) const;
  /// Whether the operator may as well run before them all.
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
