// Builds a program's plan from the final state of the stand-ins. Internal to the library.
#pragma once

#include "graph/capture/program_tracer.h"

#include <unordered_set>

namespace limpid::detail {

/// Call its public methods once each, in order.
class ProgramTracer::PlanBuilder {
 public:
  explicit PlanBuilder(ProgramTracer& tracer)
      : tracer_(tracer), plan_(tracer.plan_), placeholders_(tracer.placeholders_) {}

  // What the function did (outputs.cpp)

  void find_outcomes(const std::vector<Tensor>& returned);
  void add_storage_outputs();

  // Its backward pass, if any outcome has a history (backward_pass.cpp)

  void add_backward_pass(JointGraph& joint);

  // What a call must check: only what the function could observe (checks.cpp)

  void choose_checks();

 private:
  using History = Plan::Outcome::History;
  static constexpr Index kNone = Plan::kNone;

  struct Made {
    const Storage* storage;
    Signature::Output role;
  };
  struct Snapshot;

  static autograd::Accumulator* accumulator(const TensorImpl& tensor) {
    const autograd::TensorState* state = autograd::find_state(tensor);
    return state != nullptr ? state->accumulator.get() : nullptr;
  }
  Memory& memory_of(Index slot) { return tracer_.memories_[plan_.slots[slot].storage]; }
  /// A base whose history the function reads or writes is checked as strictly as an input.
  void involve(Index slot) {
    plan_.slots[slot].checks_geometry = true;
    memory_of(slot).bases_matter = true;
  }

  void lift_gradients(const Tensor& tensor);
  Index number(const Tensor& tensor, const Signature::Output& role = {OutputKind::Storage});
  Index way_to_base(Index base);
  Index storage_number(const Tensor& tensor, const Signature::Output& role);
  void note_history(const Tensor& tensor, const Placeholder* placeholder, Plan::Outcome& outcome);
  void note_gradient(const Tensor& tensor, const Placeholder* placeholder, Index index);
  Index add_output(ir::Value* value, const Signature::Output& role);
  void add_write_back(Index number, functional::FunctionalStorage& contents);

  Snapshot take_snapshot() const;
  void require_unchanged(const Snapshot& before) const;
  void admit_late_slots();
  void note_reach(const std::unordered_multimap<const autograd::Node*, Index>& ends,
                  const Pullback& pullback);
  void note_intermediate_results();
  void join(const std::vector<ir::Value*>& tangents, std::span<const ir::Node* const> effects,
            JointGraph& joint);

  void find_bases_that_matter();
  std::uint8_t bits_that_matter(Index number);
  void find_read_only_storages();
  void find_storages_used_by_value();
  bool is_used_by_value(Index number);

  ProgramTracer& tracer_;
  Plan& plan_;
  std::deque<Placeholder>& placeholders_;
  Index slot_count_ = 0, storage_count_ = 0, late_slots_ = 0;
  std::unordered_map<const TensorImpl*, Index> made_, visited_;
  std::vector<Made> new_storages_;
  std::unordered_map<const Storage*, Index> new_storage_numbers_;
  /// The user outputs that are not yet assigned to a new storage.
  std::unordered_map<const ir::Value*, Index> slots_of_outputs_;
  std::vector<autograd::Edge> differentiable_;
  std::vector<std::pair<Index, autograd::Edge>> new_leaves_;
};

}  // namespace limpid::detail
