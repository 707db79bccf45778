// Decides what a call of a program must check of its tensors.
#include "core/layouts.h"
#include "graph/capture/plan_builder.h"

#include <algorithm>

namespace limpid::detail {

void ProgramTracer::PlanBuilder::choose_checks() {
  find_bases_that_matter();
  plan_.grad_mode_matters = !plan_.tangents.empty() || tracer_.has_met_gradients_;
  for (Index number = 0; number < std::ssize(plan_.slots); ++number) {
    Plan::Slot& slot = plan_.slots[number];
    Plan::Storage& storage = plan_.storages[slot.storage];
    if (slot.checks_geometry && storage.slot == kNone) storage.slot = number;
    if (slot.hooks > 0) {
      const auto hooks = autograd::hooks_of(placeholders_[number].outside);
      tracer_.program_.hooks[number].assign(hooks.begin(), hooks.end());
    }
    slot.tracking_mask = bits_that_matter(number);
    slot.tracking &= slot.tracking_mask;
    plan_.grad_mode_matters |=
        (slot.tracking & (Plan::kRequiresGrad | Plan::kBaseRequiresGrad)) != 0;
  }
  plan_.tensor_count = static_cast<Index>(plan_.slots.size() + made_.size());
  find_read_only_storages();
  find_storages_used_by_value();
}

void ProgramTracer::PlanBuilder::find_bases_that_matter() {
  for (const Plan::Target& target : plan_.targets) {
    if (!target.is_new_leaf && !placeholders_[target.tensor].is_direct) involve(target.tensor);
  }
  // An error that the function caught may have depended on any property of its inputs.
  for (Memory& memory : tracer_.memories_) memory.bases_matter |= tracer_.has_refused_;
  for (const auto& [from, to] : plan_.separations) {
    for (const Index slot : {from, to}) {
      if (!placeholders_[slot].is_direct) involve(slot);
    }
  }
  for (const Route& route : plan_.routes) {
    if (route.kind == Route::Kind::GradientOf && !placeholders_[route.from].is_direct) {
      involve(route.from);
    }
  }
  for (Memory& memory : tracer_.memories_) {
    const auto is_direct = [&](Index slot) { return placeholders_[slot].is_direct; };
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
}

std::uint8_t ProgramTracer::PlanBuilder::bits_that_matter(Index number) {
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

void ProgramTracer::PlanBuilder::find_read_only_storages() {
  for (Index number = 0; number < std::ssize(plan_.storages); ++number) {
    Plan::Storage& storage = plan_.storages[number];
    storage.read_only = !storage.written && storage.versions == 0 &&
                        storage.final_bytes == storage.bytes &&
                        !tracer_.memories_[number].bases_matter;
  }
  // The identity of these tensors matters.
  const auto set_apart = [&](Index tensor) {
    if (tensor == kNone || tensor >= std::ssize(plan_.slots)) return;
    plan_.storages[plan_.slots[tensor].storage].read_only = false;
  };
  for (const Plan::Outcome& outcome : plan_.outcomes) set_apart(outcome.tensor);
  for (const auto& [tensor, gradient] : plan_.new_gradients) set_apart(tensor);
  for (const auto& [from, to] : plan_.separations) set_apart(from);
  for (Index slot = 0; slot < std::ssize(plan_.slots); ++slot) {
    if (plan_.slots[slot].hooks != kNone) set_apart(slot);
  }
}

void ProgramTracer::PlanBuilder::find_storages_used_by_value() {
  if (tracer_.layouts().matters()) return;
  for (Index number = 0; number < std::ssize(plan_.storages); ++number) {
    plan_.storages[number].by_value = is_used_by_value(number);
  }
  const auto rule_out = [&](Index storage) {
    if (storage == kNone || storage >= std::ssize(plan_.storages)) return;
    plan_.storages[storage].by_value = false;
  };
  for (const Route& route : plan_.routes) {
    if (route.kind != Route::Kind::Argument && route.slot != kNone) {
      rule_out(plan_.slots[route.slot].storage);
    }
  }
  for (const Plan::Feed& feed : plan_.feeds) {
    if (feed.window) rule_out(plan_.slots[feed.slot].storage);
  }
  for (const Plan::Outcome& outcome : plan_.outcomes) {
    rule_out(outcome.storage);
    if (outcome.tensor < std::ssize(plan_.slots)) rule_out(plan_.slots[outcome.tensor].storage);
  }
}

// Whether each of the storage's tensors has its own graph input.
bool ProgramTracer::PlanBuilder::is_used_by_value(Index number) {
  const Plan::Storage& storage = plan_.storages[number];
  const Memory& memory = tracer_.memories_[number];
  const functional::FunctionalStorage* contents = tracer_.scope().find(*memory.stand_in);
  if (storage.addressed || memory.bases_matter || (contents != nullptr && contents->is_widened())) {
    return false;
  }
  std::unordered_set<Spec, functional::SpecHash> places;
  for (const Index slot : memory.slots) {
    if (!placeholders_[slot].is_direct) continue;
    const Spec& spec = plan_.slots[slot].spec;
    // Tensors with the same elements may share one value, whatever their sizes.
    Spec place(spec.numel(), spec.dtype);
    place.offset = spec.offset;
    if (spec.overlaps_itself() || !places.insert(place).second) return false;
  }
  // A backward pass checks one version counter for each storage.
  return places.size() == 1 || (places.size() > 1 && storage.read_only && !storage.saved);
}

}  // namespace limpid::detail
