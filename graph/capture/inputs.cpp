// Makes a program's stand-ins, and the graph inputs that supply their values.
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "graph/capture/program_tracer.h"
#include "ops/views/views.h"

namespace limpid::detail {

using functional::Bytes;

namespace {

/// After this many widenings the whole storage is used, so that n inputs on it take O(n) time.
constexpr int kMostWidenings = 3;

}  // namespace

ProgramTracer::ProgramTracer(const ExportOptions& options, EscapeCheck& escapes)
    : Tracer(options.remove == Remove::Mutations, escapes), options_(options) {
  plan_.grad_enabled = GradMode::is_enabled();
  autograd::pass_observer = [this](auto behind, auto targets) { note_pass(behind, targets); };
}

ProgramTracer::~ProgramTracer() {
  for (const Placeholder& each : placeholders_) {
    autograd::state_of(each.stand_in).accumulator->fetch = nullptr;
  }
}

std::vector<Tensor> ProgramTracer::begin(const Leaves& arguments) {
  plan_.structure = arguments.structure();
  require(options_.input_names.size() <= arguments.tensors.size(),
          "expected at most {} input names, got {}", arguments.tensors.size(),
          options_.input_names.size());
  std::unordered_set<std::string> names;
  std::vector<Tensor> stand_ins;
  for (const Tensor& argument : arguments.tensors) {
    const auto position = static_cast<std::size_t>(plan_.argument_count++);
    const std::string name = position < options_.input_names.size() ? options_.input_names[position]
                                                                    : text("input{}", position);
    require(names.insert(name).second && !options_.parameters.contains(name) &&
                !options_.buffers.contains(name),
            "`{}` names two inputs", name);
    const Index slot = follow(Route::Kind::Argument, static_cast<Index>(position),
                              seen_outside(argument), {InputKind::User, name});
    stand_ins.push_back(slot != Plan::kNone ? placeholders_[slot].stand_in : Tensor());
    if (slot != Plan::kNone) layouts().add_input(stand_ins.back());
  }
  for (const auto& [name, tensor] : options_.parameters) {
    hold(InputKind::Parameter, name, seen_outside(tensor));
  }
  for (const auto& [name, tensor] : options_.buffers) {
    require(!options_.parameters.contains(name), "`{}` names both a parameter and a buffer", name);
    hold(InputKind::Buffer, name, seen_outside(tensor));
  }
  return stand_ins;
}

Tensor ProgramTracer::adopt(const Tensor& outside) {
  const auto found = slots_.find(outside.impl());
  if (found != slots_.end() && placeholders_[found->second].is_held) {
    return placeholders_[found->second].stand_in;
  }
  if (is_generator(outside)) {
    return placeholders_[follow(Route::Kind::Generator, 0, outside,
                                {InputKind::Generator, "generator"})]
        .stand_in;
  }
  std::string name;
  do {
    name = text("constant{}", constants_++);
  } while (options_.parameters.contains(name) || options_.buffers.contains(name) ||
           std::ranges::count(options_.input_names, name) > 0);
  return hold(InputKind::Constant, name, outside);
}

Tensor ProgramTracer::hold(InputKind kind, const std::string& name, const Tensor& outside) {
  require(outside.defined(), "expected a tensor for `{}`, got an undefined one", name);
  program_.held.push_back({kind, name, outside});
  const auto position = static_cast<Index>(program_.held.size() - 1);
  const Index slot = follow(Route::Kind::Held, position, outside, {kind, name});
  placeholders_[slot].is_held = true;
  require_same_geometry(slot);
  return placeholders_[slot].stand_in;
}

// The function may call `sizes()` on a closed-over tensor, which no key intercepts. It would get
// the sizes from before the capture.
void ProgramTracer::require_same_geometry(Index slot) {
  const Placeholder& placeholder = placeholders_[slot];
  if (!placeholder.is_held || placeholder.stand_in.spec() == plan_.slots[slot].spec) return;
  geometry_refusal_ = text(
      "cannot change the sizes, strides or offset of `{}`, which the function closes over, in a "
      "capture; pass it as an argument, or take a view of it",
      plan_.slots[slot].name);
  fail("{}", geometry_refusal_);
}

Plan::Index ProgramTracer::follow(Route::Kind kind, Index from, const Tensor& outside,
                                  Signature::Input input) {
  // Its base's route, which `slot_for` adds, starts from the slot and so comes later.
  const std::size_t route = plan_.routes.size();
  plan_.routes.push_back({kind, from, Plan::kNone});
  if (!outside.defined()) return Plan::kNone;
  const Index slot = slot_for(outside, input.name);
  plan_.routes[route].slot = slot;
  const Index memory = plan_.slots[slot].storage;
  if (!std::exchange(placeholders_[slot].is_direct, true)) {
    plan_.slots[slot].name = input.name;
    plan_.slots[slot].checks_geometry = true;
    Bytes& hull = memories_[memory].hull;
    if (outside.numel() > 0) hull = hull.with(Bytes::of(plan_.slots[slot].spec));
  }
  add_input(memory, {slot, std::nullopt}, std::move(input));
  return slot;
}

Plan::Index ProgramTracer::memory_for(const Storage& outside) {
  const auto [entry, is_new] = memory_numbers_.emplace(&outside, memories_.size());
  const Index number = entry->second;
  if (!is_new) return number;
  memories_.push_back(
      {.stand_in = make_storage(outside.size()),
       .meta = make_ref<Storage>(Storage::NoBytes(), outside.size(), KeySet(Key::Meta).bits())});
  memory_numbers_.emplace(memories_.back().stand_in.get(), number);
  plan_.storages.push_back({.slot = Plan::kNone, .bytes = outside.size()});
  return number;
}

Plan::Index ProgramTracer::slot_for(const Tensor& outside, const std::string& name) {
  if (const auto found = slots_.find(outside.impl()); found != slots_.end()) return found->second;
  const auto slot = static_cast<Index>(placeholders_.size());
  const Index memory = memory_for(outside.impl()->storage());
  const Tensor stand_in(make_ref<TensorImpl>(outside.spec(), memories_[memory].stand_in));
  Placeholder& placeholder = placeholders_.emplace_back(Placeholder{outside, stand_in});
  plan_.slots.push_back({.name = name,
                         .spec = outside.spec(),
                         .storage = memory,
                         .tracking = tracking_of(outside),
                         .hooks = Plan::kNone});
  memories_[memory].slots.push_back(slot);
  slots_.emplace(outside.impl(), slot);
  slots_.emplace(stand_in.impl(), slot);
  const std::size_t route = plan_.routes.size();
  plan_.routes.push_back({Route::Kind::BaseOf, slot, Plan::kNone});
  if (const Tensor base(outside.impl()->base); base.defined()) {
    placeholder.base = slot_for(base, name + ".base");
    plan_.routes[route].slot = placeholder.base;
    stand_in.impl()->base = Ref<TensorImpl>::share(placeholders_[placeholder.base].stand_in.impl());
  }
  stand_in.impl()->viewed_without_grad = outside.impl()->viewed_without_grad;
  copy_autograd_state(slot);
  return slot;
}

void ProgramTracer::copy_autograd_state(Index slot) {
  Placeholder& placeholder = placeholders_[slot];
  autograd::Accumulator& accumulator = autograd::accumulator_of(placeholder.stand_in);
  if (autograd::is_tracked_leaf(placeholder.outside)) {
    accumulator.open = true;
    autograd::set_history(placeholder.stand_in, {Ref<autograd::Node>::share(&accumulator)});

  } else if (autograd::needs_gradient(placeholder.outside)) {
    give_history(placeholder.stand_in);
    // That is its history at the start of the call; the function may have written its base since.
    const autograd::Node* base = placeholder.base != Plan::kNone
                                     ? placeholders_[placeholder.base].history.node.get()
                                     : nullptr;
    autograd::state_of(placeholder.stand_in).base_number = base != nullptr ? base->number() : 0;
  }
  placeholder.history = autograd::state_of(placeholder.stand_in).history;
  for (const auto& hook : autograd::hooks_of(placeholder.outside)) {
    if (placeholder.history)
      autograd::observers_of(*placeholder.history.node).hooks.push_back({0, hook});
  }
  accumulator.fetch = [this, slot] {
    const Tensor outside = seen_outside(autograd::gradient_of(placeholders_[slot].outside));
    const Index found = follow(Route::Kind::GradientOf, slot, outside,
                               {InputKind::Gradient, plan_.slots[slot].name + ".grad"});
    return placeholders_[slot].gradient.emplace(found != Plan::kNone ? placeholders_[found].stand_in
                                                                     : Tensor());
  };
}

// In eager mode the pass might continue through an input's history to a target, and add to its
// gradient.
void ProgramTracer::note_pass(std::span<const autograd::Node* const> behind,
                              std::span<const autograd::Node* const> targets) {
  const auto slots_among = [&](std::span<const autograd::Node* const> nodes) {
    const std::unordered_set<const autograd::Node*> set(nodes.begin(), nodes.end());
    std::vector<Index> slots;
    for (Index slot = 0; slot < std::ssize(placeholders_); ++slot) {
      if (set.contains(placeholders_[slot].history.node.get())) slots.push_back(slot);
    }
    return slots;
  };
  const std::vector<Index> ends = slots_among(targets);
  for (const Index end : ends) plan_.slots[end].hooks = hook_count(placeholders_[end].outside);
  for (const Index from : slots_among(behind)) {
    if ((plan_.slots[from].tracking & Plan::kLeaf) != 0) continue;
    for (const Index to : ends) {
      if (leads_to(placeholders_[from].outside, placeholders_[to].outside))
        refuse_outside_history();
      if (to != from) plan_.separations.push_back({from, to});
    }
  }
}

Results ProgramTracer::run(const Call& call) {
  has_met_gradients_ |= std::ranges::any_of(call.operands, autograd::needs_gradient);
  Results results;
  try {
    results = redispatch(call);
  } catch (const Error&) {
    has_refused_ = true;
    throw;
  }
  if (call.form == Form::Out || (call.form == Form::InPlace && call.op->has(kView))) {
    const auto found = slots_.find(call.written()[0]->impl());
    if (found != slots_.end()) require_same_geometry(found->second);
  }
  return results;
}

std::string ProgramTracer::name_of(const Tensor& tensor) const {
  const auto found = slots_.find(tensor.impl());
  return found != slots_.end() ? text("`{}`", plan_.slots[found->second].name) : "";
}

void ProgramTracer::note_addressed(const Tensor& tensor) {
  const auto found = memory_numbers_.find(&tensor.impl()->storage());
  if (found != memory_numbers_.end()) plan_.storages[found->second].addressed = true;
}

ir::Value* ProgramTracer::add_input(Index number, Plan::Feed feed, Signature::Input input) {
  Memory& memory = memories_[number];
  const Spec spec = feed.window.value_or(plan_.slots[feed.slot].spec);
  memory.meta->reserve(spec.storage_bytes());
  ir::Value* value = graph().add_input(Tensor(make_ref<TensorImpl>(spec, memory.meta)), input.name);
  memory.inputs.emplace(spec, value);
  inputs_.push_back(value);
  plan_.feeds.push_back(std::move(feed));
  program_.signature.inputs.push_back(std::move(input));
  return value;
}

// An input with that geometry, or else a contiguous one with those elements, or else a new one.
ir::Value* ProgramTracer::input_holding(Index number, const Spec& spec) {
  const Memory& memory = memories_[number];
  if (const auto found = memory.inputs.find(spec); found != memory.inputs.end()) {
    return found->second;
  }
  Index first = Plan::kNone;
  for (const Index slot : memory.slots) {
    if (!placeholders_[slot].is_direct) continue;
    const Spec& own = plan_.slots[slot].spec;
    if (own.is_contiguous() && own.dtype == spec.dtype && own.offset == spec.offset &&
        own.numel() == spec.numel()) {
      return memory.inputs.at(own);
    }
    if (first == Plan::kNone) first = slot;
  }
  return add_input(number, {first, spec},
                   {InputKind::Storage, plan_.slots[first].name + ".storage"});
}

Tensor ProgramTracer::value(Storage& storage, const Spec& spec) {
  const Tensor& input = beneath(input_holding(memory_numbers_.at(&storage), spec));
  return input.sizes() == spec.sizes ? input : functional::replay(ops::View{spec.sizes}, input);
}

bool ProgramTracer::offers(const Storage& storage, const Spec& spec) {
  return memories_[memory_numbers_.at(&storage)].inputs.contains(spec);
}

Bytes ProgramTracer::reach(const Storage& storage, Bytes needed) {
  const Index number = memory_numbers_.at(&storage);
  Memory& memory = memories_[number];
  if (++memory.widenings <= kMostWidenings) return needed.with(memory.hull);
  plan_.storages[number].addressed = true;
  return {0, storage.size()};
}

}  // namespace limpid::detail
