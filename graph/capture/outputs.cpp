// Reads the epilogue off the stand-ins once the function has returned, records the backward pass,
// and settles what a call must check.
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "graph/capture/program_tracer.h"
#include "graph/passes/extract.h"
#include "ops/views/views.h"

namespace limpid::detail {

using autograd::Edge;
using History = Plan::Outcome::History;
constexpr Plan::Index kNone = Plan::kNone;

class ProgramTracer::Conclusion {
 public:
  explicit Conclusion(ProgramTracer& tracer) : tracer_(tracer), plan_(tracer.plan_) {}

  void find_outcomes(const std::vector<Tensor>& returned) {
    // Lifting may add slots, so it is all done before any tensor is numbered.
    std::vector<Tensor> results;
    results.reserve(returned.size());
    for (const Tensor& tensor : returned) results.push_back(tracer_.lift(tensor));
    for (const Tensor& result : results) lift_gradients(result);
    for (std::size_t i = 0; i < tracer_.mirrors_.size(); ++i) {
      lift_gradients(tracer_.mirrors_[i].stand_in);
    }
    made_.clear();
    slot_count_ = static_cast<Index>(tracer_.mirrors_.size());
    storage_count_ = static_cast<Index>(tracer_.memories_.size());
    for (const Tensor& result : results) plan_.returns.push_back(number(result));
    for (Index slot = 0; slot < slot_count_; ++slot) number(tracer_.mirrors_[slot].stand_in);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) continue;
      add_output(tracer_.value_of(results[i]), {OutputKind::User, text("output{}", i)});
    }
  }

  void add_storage_outputs() {
    for (Index number = 0; number < std::ssize(plan_.storages); ++number) {
      const Storage& stand_in = *tracer_.memories_[number].stand_in;
      Plan::Storage& storage = plan_.storages[number];
      storage.final_bytes = stand_in.size();
      storage.versions = stand_in.version();
      functional::FunctionalStorage* contents = tracer_.scope().find(stand_in);
      storage.written = contents != nullptr && contents->generation() > 0;
      if (storage.written) add_write_back(number, *contents);
    }
    for (Made& made : new_storages_) {
      functional::FunctionalStorage& contents = *tracer_.scope().find(*made.storage);
      if (contents.root()->repeats) contents.window(contents.root()->spec);
      ir::Value* value = tracer_.value_of(contents);
      const auto returned = slots_of_outputs_.find(value);
      plan_.new_storages.push_back({.output = returned != slots_of_outputs_.end()
                                                  ? returned->second
                                                  : add_output(value, made.role),
                                    .spec = contents.root()->spec,
                                    .bytes = made.storage->size()});
      slots_of_outputs_.erase(value);
    }
    plan_.first_saved = static_cast<Index>(tracer_.graph().outputs().size());
  }

  void add_backward_pass(JointGraph& joint) {
    std::vector<Plan::Target> targets;
    std::vector<Edge> edges;
    for (Index slot = 0; slot < slot_count_; ++slot) {
      if (!tracer_.mirrors_[slot].history) continue;
      targets.push_back({slot, false});
      edges.push_back(tracer_.mirrors_[slot].history);
    }
    for (const auto& [tensor, edge] : new_leaves_) {
      targets.push_back({tensor, true});
      edges.push_back(edge);
    }
    // The pass that calls this one's graph runs these hooks itself.
    for (const Edge& edge : edges) edge.node->taps.reset();
    // Eager mode's pass also goes to leaves that are gone, and may be refused on the way.
    for (autograd::Node* node : nodes_behind(differentiable_)) {
      if (std::ranges::any_of(node->inputs(), &Edge::operator bool)) continue;
      edges.push_back({Ref<autograd::Node>::share(node)});
    }
    const Pullback pullback = tracer_.differentiate(differentiable_, edges);
    admit_late_slots();

    for (std::size_t i = 0; i < pullback.tangents.size(); ++i) {
      plan_.tangents.push_back({pullback.tangents[i]->spec(), pullback.refusals[i]});
    }
    std::vector<ir::Value*> gradients;
    std::unordered_multimap<const autograd::Node*, Index> ends;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (pullback.gradients[i] == nullptr && !has_refusal()) continue;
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
    for (ir::Value* gradient : gradients) tracer_.graph().add_output(gradient);
    join(pullback.tangents, joint);
  }

  // A call is to check no more than the function could tell.
  void settle_checks() {
    for (const Plan::Target& target : plan_.targets) {
      if (!target.is_new_leaf && !tracer_.mirrors_[target.tensor].is_direct) involve(target.tensor);
    }
    // A refusal that the function caught may have hung on anything about its inputs.
    for (Memory& memory : tracer_.memories_) memory.bases_matter |= tracer_.has_refused_;
    for (const auto& [from, to] : plan_.separations) {
      for (const Index slot : {from, to}) {
        if (!tracer_.mirrors_[slot].is_direct) involve(slot);
      }
    }
    for (const Route& route : plan_.routes) {
      if (route.kind == Route::Kind::GradientOf && !tracer_.mirrors_[route.from].is_direct) {
        involve(route.from);
      }
    }
    for (Memory& memory : tracer_.memories_) {
      const auto is_direct = [&](Index slot) { return tracer_.mirrors_[slot].is_direct; };
      memory.bases_matter |= memory.is_viewed && std::ranges::count_if(memory.slots, is_direct) > 1;
    }
    // After `set_`, a view and its base are on two storages.
    for (const Route& route : plan_.routes) {
      if (route.kind == Route::Kind::BaseOf && route.slot != kNone &&
          memory_of(route.slot).bases_matter) {
        memory_of(route.from).bases_matter = true;
      }
    }
    std::erase_if(plan_.routes, [&](const Route& route) {
      return route.kind == Route::Kind::BaseOf && !memory_of(route.from).bases_matter;
    });
    plan_.grad_mode_matters = !plan_.tangents.empty() || tracer_.has_met_gradients_;
    for (Index number = 0; number < std::ssize(plan_.slots); ++number) {
      Plan::Slot& slot = plan_.slots[number];
      Plan::Storage& storage = plan_.storages[slot.storage];
      if (slot.checks_geometry && storage.slot == kNone) storage.slot = number;
      slot.tracking_mask = bits_that_matter(number);
      slot.tracking &= slot.tracking_mask;
      plan_.grad_mode_matters |=
          (slot.tracking & (Plan::kRequiresGrad | Plan::kBaseRequiresGrad)) != 0;
    }
    plan_.tensor_count = static_cast<Index>(plan_.slots.size() + made_.size());
  }

 private:
  struct Made {
    const Storage* storage;
    Signature::Output role;
  };

  static autograd::Accumulator* accumulator(const Tensor& tensor) {
    const autograd::TensorState* state = autograd::find_state(*tensor.impl());
    return state != nullptr ? state->accumulator.get() : nullptr;
  }
  Memory& memory_of(Index slot) { return tracer_.memories_[plan_.slots[slot].storage]; }
  bool has_refusal() const {
    return std::ranges::any_of(plan_.tangents, [](auto& each) { return !each.refusal.empty(); });
  }

  // The function may have made any tensor the `grad` of another.
  void lift_gradients(const Tensor& tensor) {
    if (!tensor.defined() || !made_.emplace(tensor.impl(), kNone).second) return;
    lift_gradients(Tensor(tensor.impl()->base));
    autograd::Accumulator* holder = accumulator(tensor);
    if (holder == nullptr || holder->fetch) return;
    holder->gradient() = tracer_.lift(holder->gradient());
    lift_gradients(holder->gradient());
  }

  // A base whose history the function reads or writes is checked as closely as any input.
  void involve(Index slot) {
    plan_.slots[slot].checks_geometry = true;
    memory_of(slot).bases_matter = true;
  }

  // The tensor's place in the plan's table. It gets an outcome if it needs one, after its base.
  Index number(const Tensor& tensor, const Signature::Output& role = {OutputKind::Storage}) {
    if (!tensor.defined()) return kNone;
    const auto slot = tracer_.slots_.find(tensor.impl());
    const bool is_slot = slot != tracer_.slots_.end();
    const Index index = is_slot ? slot->second : slot_count_ + static_cast<Index>(made_.size());
    if (!(is_slot ? visited_ : made_).emplace(tensor.impl(), index).second) {
      return is_slot ? index : made_.at(tensor.impl());
    }
    const Index base = number(Tensor(tensor.impl()->base), role);
    Plan::Outcome outcome{.tensor = index,
                          .storage = kNone,
                          .spec = tensor.spec(),
                          .base = is_slot ? (base == kNone ? kNone : index) : way_to_base(base),
                          .viewed_without_grad = tensor.impl()->viewed_without_grad,
                          .tangent = kNone};
    if (!is_slot || tensor.spec() != plan_.slots[index].spec ||
        &tensor.impl()->storage() != memory_of(index).stand_in.get()) {
      outcome.storage = storage_number(tensor, role);
    }
    note_history(tensor, is_slot ? &tracer_.mirrors_[index] : nullptr, outcome);
    if (is_slot &&
        (outcome.history != History::Unchanged || base != tracer_.mirrors_[index].base)) {
      involve(index);
      plan_.outcomes.push_back(outcome);
    } else if (outcome.storage != kNone) {
      plan_.outcomes.push_back(outcome);
    }
    note_gradient(tensor, is_slot ? &tracer_.mirrors_[index] : nullptr, index);
    return index;
  }

  // A base that the function never reached is found through one of its views.
  Index way_to_base(Index base) {
    if (base == kNone || base >= slot_count_) return base;
    for (Index slot = 0; !tracer_.mirrors_[base].is_direct && slot < slot_count_; ++slot) {
      const Mirror& view = tracer_.mirrors_[slot];
      if (view.base == base && view.is_direct && view.stand_in.is_view()) base = slot;
    }
    if (!tracer_.mirrors_[base].is_direct) involve(base);
    memory_of(base).is_viewed = true;
    return base;
  }

  Index storage_number(const Tensor& tensor, const Signature::Output& role) {
    const Storage* storage = &tensor.impl()->storage();
    const auto outside = tracer_.memory_numbers_.find(storage);
    if (outside != tracer_.memory_numbers_.end()) return outside->second;
    // Giving it a node widens the storage if the root does not hold it.
    if (tensor.numel() > 0) functional::Scope::node_of(tensor, tracer_.scope().storage_of(tensor));
    const auto [entry, is_new] = new_storage_numbers_.emplace(storage, new_storages_.size());
    if (is_new) new_storages_.push_back({storage, role});
    return static_cast<Index>(plan_.storages.size()) + entry->second;
  }

  void note_history(const Tensor& tensor, const Mirror* mirror, Plan::Outcome& outcome) {
    const autograd::TensorState* state = autograd::find_state(*tensor.impl());
    const Edge own = state != nullptr ? state->history : Edge();
    if (mirror != nullptr ? own == mirror->history : !autograd::needs_gradient(tensor)) return;
    if (!autograd::needs_gradient(tensor)) {
      outcome.history = History::None;
    } else if (autograd::is_tracked_leaf(tensor)) {
      outcome.history = History::Leaf;
      new_leaves_.emplace_back(outcome.tensor, own);
    } else {
      require(state == nullptr || !state->retains_grad,
              "cannot retain the gradient of a tensor that outlives the capture; call retain_grad "
              "on the result");
      outcome.history = History::Backward;
      outcome.tangent = static_cast<Index>(differentiable_.size());
      differentiable_.push_back(autograd::history(tensor));
    }
  }

  void note_gradient(const Tensor& tensor, const Mirror* mirror, Index index) {
    autograd::Accumulator* holder = accumulator(tensor);
    if (holder == nullptr || holder->fetch) return;
    const Tensor& gradient = holder->gradient();
    if (mirror != nullptr) plan_.slots[index].hooks = hook_count(mirror->outside);
    if (mirror != nullptr ? mirror->gradient && mirror->gradient->is_same(gradient)
                          : !gradient.defined()) {
      return;
    }
    const std::string name = mirror != nullptr ? plan_.slots[index].name : "";
    const Index found = number(gradient, {OutputKind::Gradient, name});
    plan_.new_gradients.push_back({index, found});
  }

  Index add_output(ir::Value* value, const Signature::Output& role) {
    tracer_.program_.signature.outputs.push_back(role);
    const auto slot = static_cast<Index>(tracer_.graph().add_output(value));
    if (role.kind == OutputKind::User) slots_of_outputs_.emplace(value, slot);
    return slot;
  }

  void add_write_back(Index number, functional::FunctionalStorage& contents) {
    ir::Value* value = tracer_.value_of(contents);
    const ir::Value* input = tracer_.input_holding(number, contents.root()->spec);
    if (value->spec().sizes != input->spec().sizes) {
      const Form form = thread_state.reapply_views ? Form::View : Form::Fresh;
      ir::Node* node = tracer_.graph().insert(ops::View{input->spec().sizes}, form, {&value, 1});
      node->grad_enabled = plan_.grad_enabled;
      value = node->result();
    }
    const std::size_t position = input->index();
    const std::vector<Signature::Input>& inputs = tracer_.program_.signature.inputs;
    const ir::Value* named = memory_of(plan_.feeds[position].slot)
                                 .inputs.at(plan_.slots[plan_.feeds[position].slot].spec);
    const bool is_users = inputs[named->index()].kind == InputKind::User;
    const Index output =
        add_output(value, {is_users ? OutputKind::UserMutation : OutputKind::StateMutation,
                           inputs[position].name, position});
    plan_.write_backs.push_back({output, static_cast<Index>(position)});
  }

  void note_reach(const std::unordered_multimap<const autograd::Node*, Index>& ends,
                  const Pullback& pullback) {
    const auto targets =
        marks_behind(differentiable_, ends.size(), [&](const autograd::Node& node) {
          std::vector<Index> found;
          for (auto [at, end] = ends.equal_range(&node); at != end; ++at)
            found.push_back(at->second);
          return found;
        });
    std::unordered_map<const Storage*, Index> numbers;
    for (const Memory& memory : tracer_.memories_) {
      numbers.emplace(memory.stand_in.get(), numbers.size());
    }
    for (const Made& made : new_storages_) numbers.emplace(made.storage, numbers.size());
    const auto read =
        marks_behind(differentiable_, numbers.size(), [&](const autograd::Node& node) {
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

  // A hook or a custom function may first reach a tensor in the backward pass.
  void admit_late_slots() {
    const auto added = static_cast<Index>(plan_.slots.size()) - slot_count_;
    const auto storages = static_cast<Index>(plan_.storages.size());
    for (Index number = 0; number < storages; ++number) {
      const Storage& stand_in = *tracer_.memories_[number].stand_in;
      plan_.storages[number].final_bytes = stand_in.size();
      require(stand_in.version() == plan_.storages[number].versions,
              "a hook or a custom function writes to `{}` in the backward pass, which a graph "
              "cannot repeat; call backward inside the function",
              plan_.slots[tracer_.memories_[number].slots[0]].name);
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

  // Puts the tangents last among the inputs.
  void join(const std::vector<ir::Value*>& tangents, JointGraph& joint) {
    std::vector<ir::Value*> inputs = tracer_.inputs_;
    inputs.insert(inputs.end(), tangents.begin(), tangents.end());
    joint.graph = extract(tracer_.graph(), inputs, tracer_.graph().outputs());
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

  std::uint8_t bits_that_matter(Index number) {
    const Plan::Slot& slot = plan_.slots[number];
    const Memory& memory = memory_of(number);
    if (memory.bases_matter) return 0xFF;
    unsigned bits = Plan::kRequiresGrad;
    if (slot.hooks != kNone) bits |= Plan::kLeaf;
    if (plan_.grad_enabled && plan_.storages[slot.storage].versions > 0) {
      bits |= Plan::kBaseRequiresGrad | Plan::kLeaf | Plan::kBaseIsLeaf;
    }
    if (plan_.grad_enabled && memory.is_viewed) bits |= slot.tracking & Plan::kViewedWithoutGrad;
    return bits;
  }

  ProgramTracer& tracer_;
  Plan& plan_;
  Index slot_count_ = 0, storage_count_ = 0, late_slots_ = 0;
  std::unordered_map<const TensorImpl*, Index> made_, visited_;
  std::vector<Made> new_storages_;
  std::unordered_map<const Storage*, Index> new_storage_numbers_;
  /// The user's outputs that no new storage has been given yet.
  std::unordered_map<const ir::Value*, Index> slots_of_outputs_;
  std::vector<Edge> differentiable_;
  std::vector<std::pair<Index, Edge>> new_leaves_;
};

Program ProgramTracer::conclude(const std::vector<Tensor>& returned, JointGraph& joint) {
  const AutoGradMode as_at_first(plan_.grad_enabled);
  autograd::pass_observer = nullptr;
  for (const Mirror& mirror : mirrors_) require_no_new_taps(mirror.stand_in, mirror.history);
  Conclusion conclusion(*this);
  conclusion.find_outcomes(returned);
  conclusion.add_storage_outputs();
  if (std::ranges::count(plan_.outcomes, History::Backward, &Plan::Outcome::history) > 0) {
    conclusion.add_backward_pass(joint);
  } else {
    remove_dead_code(graph());
    program_.graph = std::move(graph());
  }
  conclusion.settle_checks();
  return {.graph = std::move(program_.graph),
          .signature = std::move(program_.signature),
          .plan = plan_,
          .held = std::move(program_.held)};
}

}  // namespace limpid::detail
