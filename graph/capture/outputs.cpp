// Finds what the function returned and changed, and makes the graph's outputs for the write-back.
#include "core/check.h"
#include "graph/capture/plan_builder.h"
#include "ops/views/views.h"

namespace limpid::detail {

using autograd::Edge;

void ProgramTracer::PlanBuilder::find_outcomes(const std::vector<Tensor>& returned) {
  // Lifting may add slots, so it is all done before any tensor is numbered.
  std::vector<Tensor> results;
  results.reserve(returned.size());
  for (const Tensor& tensor : returned) results.push_back(tracer_.lift(tensor));
  for (const Tensor& result : results) lift_gradients(result);
  for (std::size_t i = 0; i < placeholders_.size(); ++i) {
    lift_gradients(placeholders_[i].stand_in);
  }
  made_.clear();
  std::vector<Tensor> distinct;
  for (std::unordered_set<const TensorImpl*> seen; const Tensor& result : results) {
    if (seen.insert(result.impl()).second) distinct.push_back(result);
  }
  tracer_.layouts().note_returned(distinct);
  slot_count_ = static_cast<Index>(placeholders_.size());
  storage_count_ = static_cast<Index>(tracer_.memories_.size());
  for (const Tensor& result : results) plan_.returns.push_back(number(result));
  for (Index slot = 0; slot < slot_count_; ++slot) number(placeholders_[slot].stand_in);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].defined()) continue;
    add_output(tracer_.value_of(results[i]), {OutputKind::User, text("output{}", i)});
  }
}

void ProgramTracer::PlanBuilder::add_storage_outputs() {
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

// The function may have made any tensor the `grad` of another.
void ProgramTracer::PlanBuilder::lift_gradients(const Tensor& tensor) {
  if (!tensor.defined() || !made_.emplace(tensor.impl(), kNone).second) return;
  lift_gradients(Tensor(tensor.impl()->base));
  autograd::Accumulator* holder = accumulator(*tensor.impl());
  if (holder == nullptr || holder->fetch) return;
  holder->gradient() = tracer_.lift(holder->gradient());
  lift_gradients(holder->gradient());
}

// The tensor's index in the plan's table. Adds an outcome for it if needed, after its base's.
Plan::Index ProgramTracer::PlanBuilder::number(const Tensor& tensor,
                                               const Signature::Output& role) {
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
  note_history(tensor, is_slot ? &placeholders_[index] : nullptr, outcome);
  if (is_slot && (outcome.history != History::Unchanged || base != placeholders_[index].base)) {
    involve(index);
    plan_.outcomes.push_back(outcome);
  } else if (outcome.storage != kNone) {
    plan_.outcomes.push_back(outcome);
  }
  note_gradient(tensor, is_slot ? &placeholders_[index] : nullptr, index);
  return index;
}

// A base that the function never used directly is found through one of its views.
Plan::Index ProgramTracer::PlanBuilder::way_to_base(Index base) {
  if (base == kNone || base >= slot_count_) return base;
  for (Index slot = 0; !placeholders_[base].is_direct && slot < slot_count_; ++slot) {
    const Placeholder& view = placeholders_[slot];
    if (view.base == base && view.is_direct && view.stand_in.is_view()) base = slot;
  }
  if (!placeholders_[base].is_direct) involve(base);
  memory_of(base).is_viewed = true;
  return base;
}

Plan::Index ProgramTracer::PlanBuilder::storage_number(const Tensor& tensor,
                                                       const Signature::Output& role) {
  const Storage* storage = &tensor.impl()->storage();
  const auto outside = tracer_.memory_numbers_.find(storage);
  if (outside != tracer_.memory_numbers_.end()) return outside->second;
  // Giving it a node widens the storage if the root does not hold it.
  if (tensor.numel() > 0) functional::Scope::node_of(tensor, tracer_.scope().storage_of(tensor));
  const auto [entry, is_new] = new_storage_numbers_.emplace(storage, new_storages_.size());
  if (is_new) new_storages_.push_back({storage, role});
  return static_cast<Index>(plan_.storages.size()) + entry->second;
}

void ProgramTracer::PlanBuilder::note_history(const Tensor& tensor, const Placeholder* placeholder,
                                              Plan::Outcome& outcome) {
  const autograd::TensorState* state = autograd::find_state(*tensor.impl());
  const Edge own = state != nullptr ? state->history : Edge();
  if (placeholder != nullptr ? own == placeholder->history : !autograd::needs_gradient(tensor))
    return;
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

void ProgramTracer::PlanBuilder::note_gradient(const Tensor& tensor, const Placeholder* placeholder,
                                               Index index) {
  autograd::Accumulator* holder = accumulator(*tensor.impl());
  if (holder == nullptr || holder->fetch) return;
  const Tensor& gradient = holder->gradient();
  if (placeholder != nullptr) plan_.slots[index].hooks = hook_count(placeholder->outside);
  if (placeholder != nullptr ? placeholder->gradient && placeholder->gradient->is_same(gradient)
                             : !gradient.defined()) {
    return;
  }
  const std::string name = placeholder != nullptr ? plan_.slots[index].name : "";
  const Index found = number(gradient, {OutputKind::Gradient, name});
  plan_.new_gradients.push_back({index, found});
}

Plan::Index ProgramTracer::PlanBuilder::add_output(ir::Value* value,
                                                   const Signature::Output& role) {
  tracer_.program_.signature.outputs.push_back(role);
  const auto slot = static_cast<Index>(tracer_.graph().add_output(value));
  if (role.kind == OutputKind::User) slots_of_outputs_.emplace(value, slot);
  return slot;
}

void ProgramTracer::PlanBuilder::add_write_back(Index number,
                                                functional::FunctionalStorage& contents) {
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
  const ir::Value* named =
      memory_of(plan_.feeds[position].slot).inputs.at(plan_.slots[plan_.feeds[position].slot].spec);
  const bool is_users = inputs[named->index()].kind == InputKind::User;
  const Index output =
      add_output(value, {is_users ? OutputKind::UserMutation : OutputKind::StateMutation,
                         inputs[position].name, position});
  plan_.write_backs.push_back({output, static_cast<Index>(position)});
}

Program ProgramTracer::finish(const std::vector<Tensor>& returned, JointGraph& joint) {
  const AutoGradMode as_at_first(plan_.grad_enabled);
  autograd::pass_observer = nullptr;
  require(geometry_refusal_.empty(), "{}", geometry_refusal_);
  for (const Placeholder& each : placeholders_)
    require_no_new_observers(each.stand_in, each.history);
  PlanBuilder builder(*this);
  builder.find_outcomes(returned);
  builder.add_storage_outputs();
  using enum Plan::Outcome::History;
  const bool has_backward =
      std::ranges::count(plan_.outcomes, Backward, &Plan::Outcome::history) > 0;
  if (has_backward) builder.add_backward_pass(joint);
  builder.choose_checks();
  if (!has_backward) {
    remove_dead_code(graph());
    program_.graph = std::move(graph());
  }
  return std::move(program_);
}

}  // namespace limpid::detail
