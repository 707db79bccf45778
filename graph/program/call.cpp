// A call of a program: feeds the graph, and turns its outputs into the function's results and side
// effects.
//
// Elements move only by dispatched operators, so a call works under a guard or in another capture.
// They run beneath Autograd and Track, whose effects are recorded in the plan.
#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "graph/capture/tracer.h"
#include "graph/program/backward_node.h"
#include "ops/views/views.h"

namespace limpid::detail {
namespace {

using Index = Plan::Index;
using History = Plan::Outcome::History;
constexpr Index kNone = Plan::kNone;

Tensor view_at(const Tensor& on, const Spec& spec) {
  const int64_t bytes = on.impl()->storage().size();
  require(spec.offset >= 0 && spec.storage_bytes() <= bytes,
          "the program reaches a {} at offset {} in a storage of {} bytes", spec, spec.offset,
          bytes);
  Tensor view = restride(on, spec);
  if (thread_state.is_active(Key::Functionalize) && !keys_of(on).has(Key::Device) &&
      !keys_of(on).has(Key::Batch)) {
    functional::Scope& scope = *functional::Scope::current();
    functional::FunctionalStorage& storage = scope.storage_of(on);
    const bool same = on.numel() > 0 && same_elements(spec, on.spec());
    scope.attach(view, storage,
                 Ref<functional::ViewNode>::share(same ? &scope.node_of(on, storage) : nullptr));
  }
  return view;
}

// The tensor with the strides that the graph was made for: itself, a view, or else a copy.
Tensor laid_out(const Tensor& tensor, const Spec& spec) {
  if (tensor.spec().strides == spec.strides) return tensor;
  if (same_layout(tensor.spec(), spec)) {
    return view_at(tensor, {{spec.sizes, spec.strides, tensor.spec().offset}, spec.dtype});
  }
  return empty_strided(spec.sizes, spec.strides, tensor.options()).copy_(tensor);
}

class Invocation {
 public:
  Invocation(const RunnableProgram& program, Frame& frame)
      : program_(program), plan_(program.program().plan), frame_(frame), tensors_(frame.tensors) {}

  void run_graph(const Runner& run) {
    for (const Plan::Target& target : plan_.targets) {
      edges_.push_back(target.is_new_leaf ? autograd::Edge()
                                          : autograd::history(tensors_[target.tensor]));
    }
    Tracer* tracer = Tracer::current();
    for (const Plan::Storage& storage : plan_.storages) {
      if (!storage.addressed) continue;
      if (tracer != nullptr) tracer->note_addressed(tensors_[storage.slot]);
      grow(tensors_[storage.slot].impl()->storage(), storage.final_bytes);
    }
    for (const Plan::Feed& feed : plan_.feeds) {
      const Tensor& tensor = tensors_[feed.slot];
      const Plan::Slot& slot = plan_.slots[feed.slot];
      if (tracer != nullptr && !plan_.storages[slot.storage].by_value) {
        tracer->layouts().depend_on(tensor);
      }
      feeds_.push_back(feed.window ? view_at(tensor, shifted(*feed.window, slot.storage))
                                   : laid_out(tensor, slot.spec));
    }
    run(feeds_, outputs_);
  }

  void write_back() {
    // Whatever the write-backs would change is copied first, as when two inputs are swapped.
    for (const auto& [output, input] : plan_.write_backs) {
      Tensor& value = outputs_[output];
      const bool is_done =
          value.is_alias_of(feeds_[input]) && same_elements(value.spec(), feeds_[input].spec());
      if (is_done) {
        value = Tensor();
      } else if (const Plan::Storage* storage = outside_storage(value);
                 storage != nullptr && storage->written) {
        value = value.clone();
      }
    }
    take_storages();
    for (const auto& [output, input] : plan_.write_backs) {
      if (outputs_[output].defined()) feeds_[input].copy_(outputs_[output]);
      const Tensor& given = tensors_[plan_.feeds[input].slot];
      if (!given.is_alias_of(feeds_[input])) given.copy_(feeds_[input]);
    }
    bump_versions(plan_, frame_);
    for (const Tensor& tensor : Operands(outputs_).subspan(plan_.first_saved)) {
      saved_.emplace_back(tensor);
    }
  }

  void place_tensors() {
    // A slot that has left its base is the base of its own views.
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.tensor >= std::ssize(plan_.slots) || outcome.base != kNone) continue;
      const bool moves =
          outcome.storage != kNone && outcome.storage != plan_.slots[outcome.tensor].storage;
      if (moves || outcome.history != History::Unchanged) {
        tensors_[outcome.tensor].impl()->base = nullptr;
      }
    }
    // Make all the views first: a slot may be about to leave a storage that others still need.
    Results views;
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      const bool is_slot = tensors_[outcome.tensor].defined();
      views.push_back(outcome.storage != kNone ? make_view(outcome, is_slot) : Tensor());
      if (is_slot) continue;
      TensorImpl& impl = *(tensors_[outcome.tensor] = std::move(views.back())).impl();
      impl.viewed_without_grad = outcome.viewed_without_grad;
      if (outcome.base == kNone) continue;
      TensorImpl* source = tensors_[outcome.base].impl();
      impl.base = source->base ? source->base : Ref<TensorImpl>::share(source);
      impl.viewed_without_grad |= source->viewed_without_grad;
    }
    if (!plan_.tangents.empty()) note_watched();
    for (std::size_t i = 0; i < views.size(); ++i) {
      const Plan::Outcome& outcome = plan_.outcomes[i];
      if (outcome.tensor >= std::ssize(plan_.slots)) continue;
      if (views[i].defined()) call_in_place(ops::Set{}, tensors_[outcome.tensor], views[i]);
    }
  }

  void give_histories() {
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.history == History::Backward ? autograd::is_tracked_leaf(tensors_[outcome.tensor])
                                               : outcome.history != History::Unchanged) {
        autograd::drop_history(tensors_[outcome.tensor]);
      }
      if (outcome.history == History::Leaf) autograd::make_leaf(tensors_[outcome.tensor]);
    }
    if (plan_.tangents.empty()) return;
    for (std::size_t i = 0; i < edges_.size(); ++i) {
      const Plan::Target& target = plan_.targets[i];
      if (target.is_new_leaf) edges_[i] = autograd::history(tensors_[target.tensor]);
    }
    const auto node =
        make_ref<BackwardNode>(program_.backward(), std::move(edges_), std::move(saved_));
    for (const Tensor& tensor : watched_) node->watch(tensor);
    for (const Plan::Outcome& outcome : plan_.outcomes) {
      if (outcome.history != History::Backward) continue;
      autograd::set_history(tensors_[outcome.tensor],
                            {node, static_cast<std::uint32_t>(outcome.tangent)});
    }
  }

 private:
  Spec shifted(Spec spec, Index storage) const {
    spec.offset += frame_.shifts[storage] / element_size(spec.dtype);
    return spec;
  }

  // Null if the graph made the tensor's storage.
  const Plan::Storage* outside_storage(const Tensor& tensor) {
    const Storage* storage = &tensor.impl()->storage();
    if (tensor.impl()->use_count() == 1 && storage->use_count() == 1) return nullptr;
    if (fed_storages_.empty()) {
      for (std::size_t i = 0; i < feeds_.size(); ++i) {
        fed_storages_.push_back(
            {&feeds_[i].impl()->storage(), plan_.slots[plan_.feeds[i].slot].storage});
      }
      std::sort(fed_storages_.begin(), fed_storages_.end());
    }
    const auto* found = std::ranges::lower_bound(fed_storages_, storage, {}, &Fed::first);
    return found != fed_storages_.end() && found->first == storage ? &plan_.storages[found->second]
                                                                   : nullptr;
  }

  // A saved value may alias an outside storage only if eager mode saves it and nothing writes it.
  void take_storages() {
    const std::span<Tensor> saved = std::span<Tensor>(outputs_).subspan(plan_.first_saved);
    for (Tensor& tensor : saved) {
      const Plan::Storage* storage = outside_storage(tensor);
      if (storage != nullptr && (storage->written || !storage->saved)) tensor = tensor.clone();
    }
    for (const Plan::NewStorage& wanted : plan_.new_storages) {
      holders_.push_back(std::move(outputs_[wanted.output]));
    }
    for (const Index output : program_.spare_outputs()) outputs_[output] = Tensor();
    for (std::size_t i = 0; i < holders_.size(); ++i) {
      const Plan::NewStorage& wanted = plan_.new_storages[i];
      Tensor& holder = holders_[i];
      std::uint32_t sharers = 0;
      for (Tensor& tensor : saved.first(wanted.saved ? saved.size() : 0)) {
        if (!tensor.is_alias_of(holder)) continue;
        tensor = tensor.detach();
        ++sharers;
      }
      const Storage& storage = holder.impl()->storage();
      if (holder.impl()->use_count() > 1 || storage.use_count() > 1 + sharers ||
          !storage.has_bytes_to_itself() || storage.size() != wanted.bytes ||
          !same_elements(holder.spec(), wanted.spec) || holder.impl()->base ||
          holder.impl()->autograd) {
        const Tensor fresh =
            empty_strided(wanted.spec.sizes, wanted.spec.strides, holder.options());
        grow(fresh.impl()->storage(), wanted.bytes);
        holder = view_at(fresh, wanted.spec).copy_(holder);
      }
    }
  }

  Tensor make_view(const Plan::Outcome& outcome, bool is_slot) {
    const auto outside = static_cast<Index>(plan_.storages.size());
    if (outcome.storage < outside) {
      return view_at(tensors_[plan_.storages[outcome.storage].slot],
                     shifted(outcome.spec, outcome.storage));
    }
    const Tensor& holder = holders_[outcome.storage - outside];
    const bool is_free = !is_slot && holder.impl()->use_count() == 1;
    return is_free && holder.spec() == outcome.spec ? holder : view_at(holder, outcome.spec);
  }

  void note_watched() {
    for (const Plan::Storage& storage : plan_.storages) {
      watched_.push_back(storage.saved ? tensors_[storage.slot].detach() : Tensor());
    }
    for (std::size_t i = 0; i < holders_.size(); ++i) {
      watched_.push_back(plan_.new_storages[i].saved ? holders_[i].detach() : Tensor());
    }
  }

  const RunnableProgram& program_;
  const Plan& plan_;
  Frame& frame_;
  SmallVector<Tensor, 12>& tensors_;
  SmallVector<Tensor, 12> feeds_;
  /// The storages of the feeds, by address, each with its number in the plan.
  using Fed = std::pair<const Storage*, Index>;
  SmallVector<Fed, 12> fed_storages_;
  Results outputs_, holders_, watched_;
  autograd::Edges edges_;
  std::vector<autograd::SavedTensor> saved_;
};

}  // namespace

void bump_versions(const Plan& plan, const Frame& frame) {
  for (const Plan::Storage& storage : plan.storages) {
    if (storage.versions == 0) continue;
    frame.tensors[storage.slot].impl()->storage().bump_version(storage.versions);
  }
}

void RunnableProgram::call(Frame& frame, Results& returned) const {
  const Plan& plan = program_.plan;
  Invocation invocation(*this, frame);
  {
    const ExcludeGuard untracked(Key::Autograd | Key::Track);
    const IncludeGuard device(frame.keys.has(Key::Meta) ? KeySet(Key::Meta) : KeySet());
    invocation.run_graph(run_);
    invocation.write_back();
    if (!plan.outcomes.empty()) {
      invocation.place_tensors();
      invocation.give_histories();
    }
  }
  const auto at = [&](Index tensor) { return tensor != kNone ? frame.tensors[tensor] : Tensor(); };
  for (const auto& [tensor, gradient] : plan.new_gradients) {
    autograd::accumulator_of(frame.tensors[tensor]).reset(at(gradient));
  }
  for (const Index tensor : plan.returns) returned.push_back(at(tensor));
}

}  // namespace limpid::detail
