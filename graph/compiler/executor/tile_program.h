// What a group of pointwise operators does to one tile of each of its operands. Internal to the
// library.
//
// Consecutive operators that can be linked pass their results in registers. Any other operator runs
// its own vector loop over the tile, which stays in the cache.
#pragma once

#include <limpid/graph/graph.h>
#include "kernels/pointwise/chain.h"
#include "kernels/pointwise/pointwise.h"

namespace limpid::exec {

/// For a pointwise node, with these attributes in place of its own.
std::optional<kernels::PointwisePlan> plan_for(const ir::Node& node, const void* attributes);

class TileProgram {
 public:
  /// Tiles are numbered in this order: written ones in memory, other ones in memory, temporaries.
  struct Instruction {
    /// Empty for a copy.
    std::optional<kernels::PointwisePlan> plan;
    /// Of the result's tile.
    DType dtype;
    std::uint32_t result;
    std::array<std::uint32_t, kernels::InnerLoop::kMaxInputs> inputs;
    /// The node that the plan is for, if its numbers change.
    const ir::Node* changing = nullptr;
  };
  struct Tiles {
    std::size_t written, in_memory, temporary;
  };

  TileProgram(std::span<const Instruction> instructions, Tiles tiles);

  /// This program or, if it has changing numbers, one rebuilt in `room` for a run's attributes.
  const TileProgram& with(const void* const* attributes, std::optional<TileProgram>& room) const {
    return changing_.empty() ? *this : replan(attributes, room);
  }

  /// `count` is at most `kernels::kTile`.
  void run(void* const* memory, int64_t count) const {
    if (bare_) return bare_->loop->run(memory[0], memory + 1, count, bare_->parameters.data());
    tiles_.temporary > 0 ? run_with_temporaries(memory, count) : run_on(memory, count);
  }
  /// Runs a lone operator without tiles, if the loop can.
  bool run_unbuffered(const kernels::StridedLoop& loop, void* const* memory) const {
    return bare_ && bare_->run_unbuffered(loop, memory);
  }
  /// The cost per element, in units of one addition.
  int64_t work() const { return work_; }

 private:
  /// An inner loop, or if there is none the links from `first_link` to before `end_link`.
  struct Stage {
    decltype(kernels::InnerLoop::run) loop;
    std::array<kernels::Parameter, kernels::InnerLoop::kMaxParameters> parameters;
    std::uint32_t result;
    std::array<std::uint32_t, kernels::InnerLoop::kMaxInputs> inputs;
    std::uint32_t first_link, end_link;
  };

  const TileProgram& replan(const void* const* attributes, std::optional<TileProgram>& room) const;
  bool can_link(const Instruction& instruction) const;
  void run_with_temporaries(void* const* memory, int64_t count) const;
  void run_on(void* const* tiles, int64_t count) const;

  const kernels::Chains* chains_ = &kernels::table<kernels::Chains>();
  Tiles tiles_;
  /// All the instructions, if the numbers of any change.
  std::vector<Instruction> changing_;
  std::vector<Stage> stages_;
  /// One for each instruction, whether or not it is in a chain.
  std::vector<kernels::Link> links_;
  int64_t work_ = 0;
  /// The plan of a lone operator whose tiles are its result and then its inputs, as in eager mode.
  std::optional<kernels::PointwisePlan> bare_;
};

}  // namespace limpid::exec
