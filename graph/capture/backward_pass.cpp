// Records the backward pass that a caller may run from a program's results.
#include "autograd/reachability.h"
#include "core/check.h"
#include "graph/capture/plan_builder.h"
#include "graph/passes/effects.h"
#include "graph/passes/extract.h"

namespace limpid::detail {

using autograd::Edge;

/// The caller-visible state of the stand-ins, which a backward pass must not change.
struct ProgramTracer::PlanBuilder::Snapshot {
  std::vector<std::uint32_t> result_versions;
  /// For each tensor whose `grad` has been read or set.
  std::unordered_map<const TensorImpl*, const TensorImpl*> gradients;
};

void ProgramTracer::PlanBuilder::add_backward_pass(JointGraph& joint) {
  std::vector<Plan::Target> targets;
  std::vector<Edge> edges;
  for (Index slot = 0; slot < slot_count_; ++slot) {
    if (!placeholders_[slot].history) continue;
    targets.push_back({slot, false});
    edges.push_back(placeholders_[slot].history);
  }
  for (const auto& [tensor, edge] : new_leaves_) {
    targets.push_back({tensor, true});
    edges.push_back(edge);
  }
  // The outer backward pass, which calls this graph, runs these hooks itself.
  for (const Edge& edge : edges) edge.node->observers.reset();
  // An eager pass also visits leaves that have been destroyed, and may throw on the way there.
  for (autograd::Node* node : nodes_behind(differentiable_)) {
    if (std::ranges::any_of(node->inputs(), &Edge::operator bool)) continue;
    edges.push_back({Ref<autograd::Node>::share(node)});
  }
  const std::vector<const ir::Node*> effects = ir::nodes_with_effects(tracer_.graph());
  const Snapshot before = take_snapshot();
  const Pullback pullback = tracer_.differentiate(differentiable_, edges);
  require_unchanged(before);
  admit_late_slots();

  for (std::size_t i = 0; i < pullback.tangents.size(); ++i) {
    plan_.tangents.push_back({pullback.tangents[i]->spec(), pullback.refusals[i]});
  }
  const bool has_refusal =
      std::ranges::any_of(pullback.refusals, [](const std::string& each) { return !each.empty(); });
  std::vector<ir::Value*> gradients;
  std::unordered_multimap<const autograd::Node*, Index> ends;
  for (std::size_t i = 0; i < targets.size(); ++i) {
    if (pullback.gradients[i] == nullptr && !has_refusal) continue;
    ends.emplace(edges[i].node.get(), plan_.targets.size());
    plan_.targets.push_back(targets[i]);
    gradients.push_back(pullback.gradients[i]);
  }
  for (std::size_t i = 0; i < plan_.storages.size(); ++i) {
    plan_.storages[i].saved = pullback.read.contains(tracer_.memories_[i].stand_in.get());
  }
  for (std::size_t i = 0; i < new_storages_.size(); ++i) {
    plan_.new_storages[i].saved = pullback.read.contains(new_storages_[i].storage);
  }
  note_reach(ends, pullback);
  note_intermediate_results();
  for (ir::Value* gradient : gradients) tracer_.graph().add_output(gradient);
  join(pullback.tangents, effects, joint);
}

auto ProgramTracer::PlanBuilder::take_snapshot() const -> Snapshot {
  Snapshot snapshot;
  for (const Made& made : new_storages_)
    snapshot.result_versions.push_back(made.storage->version());
  for (const Placeholder& each : placeholders_) {
    autograd::Accumulator& holder = *accumulator(*each.stand_in.impl());
    if (!holder.fetch) snapshot.gradients.emplace(each.stand_in.impl(), holder.gradient().impl());
  }
  for (const auto& [tensor, index] : made_) {
    autograd::Accumulator* holder = accumulator(*tensor);
    if (holder != nullptr && holder->gradient().defined()) {
      snapshot.gradients.emplace(tensor, holder->gradient().impl());
    }
  }
  return snapshot;
}

// The backward graph is pure, and nothing writes its results back.
void ProgramTracer::PlanBuilder::require_unchanged(const Snapshot& before) const {
  const auto require_no = [](bool happened, const std::string& what) {
    require(!happened,
            "a hook or a custom function {} in the backward pass, which a graph cannot repeat; "
            "call backward inside the function",
            what);
  };
  for (std::size_t i = 0; i < plan_.storages.size(); ++i) {
    const Memory& memory = tracer_.memories_[i];
    require_no(memory.stand_in->version() != plan_.storages[i].versions,
               text("writes to `{}`", plan_.slots[memory.slots[0]].name));
  }
  const Snapshot after = take_snapshot();
  require_no(after.result_versions != before.result_versions, "writes to a result");
  require_no(after.gradients != before.gradients, "uses the grad of a tensor");
}

// A hook or a custom function may first reach a tensor in the backward pass.
void ProgramTracer::PlanBuilder::admit_late_slots() {
  const auto added = static_cast<Index>(plan_.slots.size()) - slot_count_;
  const auto storages = static_cast<Index>(plan_.storages.size());
  for (Index number = 0; number < storages; ++number) {
    plan_.storages[number].final_bytes = tracer_.memories_[number].stand_in->size();
  }
  const auto shift = [&](Index& tensor) { tensor += tensor >= slot_count_ ? added : 0; };
  for (Index& tensor : plan_.returns) shift(tensor);
  for (auto& [tensor, gradient] : plan_.new_gradients) shift(tensor), shift(gradient);
  for (Plan::Outcome& outcome : plan_.outcomes) {
    shift(outcome.tensor), shift(outcome.base);
    if (outcome.storage >= storage_count_) outcome.storage += storages - storage_count_;
  }
  late_slots_ = added;
}

void ProgramTracer::PlanBuilder::note_reach(
    const std::unordered_multimap<const autograd::Node*, Index>& ends, const Pullback& pullback) {
  const auto targets = marks_behind(differentiable_, ends.size(), [&](const autograd::Node& node) {
    std::vector<Index> found;
    for (auto [at, end] = ends.equal_range(&node); at != end; ++at) found.push_back(at->second);
    return found;
  });
  std::unordered_map<const Storage*, Index> numbers;
  for (const Memory& memory : tracer_.memories_) {
    numbers.emplace(memory.stand_in.get(), numbers.size());
  }
  for (const Made& made : new_storages_) numbers.emplace(made.storage, numbers.size());
  const auto read = marks_behind(differentiable_, numbers.size(), [&](const autograd::Node& node) {
    std::vector<Index> found;
    if (!pullback.read_by.contains(&node)) return found;
    for (const Storage* storage : pullback.read_by.at(&node)) {
      if (numbers.contains(storage)) found.push_back(numbers.at(storage));
    }
    return found;
  });
  for (std::size_t i = 0; i < plan_.tangents.size(); ++i) {
    plan_.tangents[i].targets = targets[i];
    plan_.tangents[i].storages = read[i];
  }
}

void ProgramTracer::PlanBuilder::note_intermediate_results() {
  if (differentiable_.size() < 2) return;
  std::unordered_multimap<const autograd::Node*, Index> results;
  for (const Edge& edge : differentiable_) results.emplace(edge.node.get(), results.size());
  const auto behind =
      marks_behind(differentiable_, results.size(), [&](const autograd::Node& node) {
        std::vector<Index> found;
        for (const Edge& input : node.inputs()) {
          for (auto [at, end] = results.equal_range(input.node.get()); at != end; ++at) {
            if (differentiable_[at->second] == input) found.push_back(at->second);
          }
        }
        return found;
      });
  for (std::size_t i = 0; i < behind.size(); ++i) plan_.tangents[i].passes_through = behind[i];
}

// Puts the tangents last among the inputs.
void ProgramTracer::PlanBuilder::join(const std::vector<ir::Value*>& tangents,
                                      std::span<const ir::Node* const> effects, JointGraph& joint) {
  std::vector<ir::Value*> inputs = tracer_.inputs_;
  inputs.insert(inputs.end(), tangents.begin(), tangents.end());
  joint.graph = extract(tracer_.graph(), inputs, tracer_.graph().outputs(), {}, effects);
  joint.forward_inputs = tracer_.inputs_.size();
  joint.forward_outputs = plan_.first_saved;
  for (const Plan::Feed& feed : plan_.feeds) {
    const Plan::Storage& storage = plan_.storages[plan_.slots[feed.slot].storage];
    joint.lasting.push_back(storage.saved && !storage.written);
  }
  for (Plan::Target& target : plan_.targets) {
    if (target.tensor >= slot_count_) target.tensor += late_slots_;
  }
}

}  // namespace limpid::detail
