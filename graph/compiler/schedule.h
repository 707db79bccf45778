// A graph as a list of steps on buffers, and the memory in which one thread runs it. Internal to
// the library.
#pragma once

#include <limpid/graph/compile_guard.h>
#include "core/layouts.h"
#include "graph/compiler/executor/packed_weights.h"
#include "graph/compiler/executor/step.h"
#include "graph/compiler/reinplace.h"

namespace limpid::exec {

/// The graph's inputs are the first buffers.
struct Schedule {
  struct Buffer {
    enum class Kind : std::uint8_t { Input, Constant, Output, Arena };
    Kind kind;
    int64_t bytes;
    /// For an input, the bytes from the buffer's start to its first element. In the arena, those
    /// from the arena's start to the buffer's.
    int64_t offset = 0;
    Tensor constant;
  };

  std::vector<Buffer> buffers;
  std::vector<std::unique_ptr<const Step>> steps;
  /// The operands and results of the steps that call a kernel, which takes tensors.
  std::vector<std::optional<Place>> tensors;
  std::vector<std::optional<Place>> outputs;
  /// The schedules of the control-flow steps' bodies.
  std::vector<Schedule> bodies;
  /// Includes the bodies' arenas, which follow its own buffers.
  int64_t arena_bytes = 0;
};

/// The graph must outlive the result.
Schedule make_schedule(const ir::Imperative& program, const CompileOptions& options);

/// Assigns arena offsets so that buffers which are live at the same time do not overlap.
void plan_arena(Schedule& schedule);

class Run {
 public:
  /// `weights` is null if none are to be packed.
  Run(const Schedule& schedule, PackedWeights* weights, bool is_body = false);

  /// Sets the address of the first element of an input or an output buffer. `source` is the storage
  /// that holds it, if the run only reads that.
  void point(std::size_t buffer, std::byte* first, detail::Storage* source = nullptr);
  /// A small arena is kept. A large one comes from the allocator for each run, so that all programs
  /// share that memory, and must be placed first.
  bool has_own_arena() const { return static_cast<bool>(own_arena_); }
  void place_arena(std::byte* start);
  void execute();

  /// The attributes of the changing nodes, for this run.
  const void* const* attributes = nullptr;
  const void* attributes_of(const ir::Node& node) const {
    return node.changing ? attributes[*node.changing] : node.bound().attributes();
  }

  Bases bases() const { return bases_.data(); }
  std::byte* address(const Place& place) const {
    return bases_[place.buffer] + byte_offset(place.spec);
  }
  detail::Storage* source(const Place& place) const { return sources_[place.buffer]; }
  detail::Ref<detail::Storage> packed(const Place& weight, const Packing& packing) const {
    return weights_ != nullptr ? weights_->find(source(weight), packing) : nullptr;
  }
  Operands tensors(std::size_t first, std::size_t count) const {
    return {tensors_.data() + first, count};
  }
  Run& body(std::size_t i) { return bodies_[i]; }

 private:
  const Schedule* schedule_;
  PackedWeights* weights_;
  detail::Ref<detail::Storage> own_arena_;
  std::byte* arena_ = nullptr;
  std::vector<std::byte*> bases_;
  std::vector<detail::Storage*> sources_;
  /// Storages for the buffers that `tensors_` use. They borrow the memory.
  std::vector<detail::Ref<detail::Storage>> storages_;
  std::vector<Tensor> tensors_;
  std::vector<Run> bodies_;
};

}  // namespace limpid::exec
