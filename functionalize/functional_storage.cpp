#include "functionalize/functional_storage.h"

#include <limpid/ops/functions.h>
#include "functionalize/log.h"
#include "functionalize/scope.h"

namespace limpid::detail::functional {

namespace {

// Calls that update a value run on its storage's backend, not on that of the current call.
struct OnBackend : Setting<KeySet> {
  explicit OnBackend(bool meta)
      : Setting(thread_state.included, (thread_state.included - (Key::Meta | Key::Device)) |
                                           (meta ? KeySet(Key::Meta) : KeySet())) {}
};

}  // namespace

FunctionalStorage::FunctionalStorage(Scope& scope, Storage& storage, const Spec& root, Tensor value)
    : scope_(&scope),
      storage_(storage),
      root_(make_ref<ViewNode>(root, 0)),
      base_(std::move(value)) {}

FunctionalStorage::FunctionalStorage(Scope& scope, Ref<Storage> storage)
    : scope_(&scope),
      storage_(*storage),
      adoption_(std::make_unique<Adoption>(std::move(storage))) {}

FunctionalStorage::~FunctionalStorage() = default;

bool FunctionalStorage::is_meta() const { return KeySet(storage_.keys.load()).has(Key::Meta); }

const Tensor& FunctionalStorage::compute(ViewNode& node) {
  if (&node == root_.get()) {
    while (!pending_.empty()) fold_one();
    if (!base_.defined()) base_ = initial_value(node.spec);
    return base_;
  }
  if (node.parent) {
    const Tensor& parent = value(*node.parent);
    trace("replay {} for {}", node.step.op().schema.name, node.spec);
    const OnBackend backend(is_meta());
    node.value = replay(node.step, parent);
  } else {
    node.value = initial_value(node.spec);
  }
  cached_.push(node);
  return node.value;
}

Tensor FunctionalStorage::initial_value(const Spec& spec) {
  const OnBackend backend(is_meta());
  if (!is_adopted()) return zeros(spec.sizes, spec.dtype);
  if (Tensor given = scope_->outside().value(storage_, spec); given.defined()) return given;
  Ref<Storage>& memory = adoption_->memory;
  if (!memory || memory->size() != storage_.size()) {
    const KeySet keys = is_meta() ? KeySet(Key::Meta) : KeySet();
    memory = make_ref<Storage>(Storage::NoBytes(), storage_.size(), keys.bits());
    memory->borrow_bytes_of(storage_);
  }
  return Tensor(make_ref<TensorImpl>(spec, memory));
}

// A mode may have kept a value, which must not be left pointing into a storage that is gone.
void FunctionalStorage::Adoption::forget_memory() {
  if (memory && memory->use_count() > 1) memory->share_bytes_of(*kept);
  memory = nullptr;
}

bool FunctionalStorage::may_write(const Storage& memory) const {
  return memory.has_bytes_to_itself() || (is_adopted() && &memory == adoption_->memory.get());
}

void FunctionalStorage::fold_one() {
  const OnBackend backend(is_meta());
  Update& update = pending_.front();
  ViewNode& node = *update.node;
  trace("fold {} into its base {}", node.spec, root_->spec);
  if (!base_.defined() && !determines_base(node)) base_ = initial_value(root_->spec);
  // An update that is already in the base's memory needs no write, so other readers do not matter.
  const bool reuse =
      base_.defined() && (update.value.is_alias_of(base_) ? may_write(base_.impl()->storage())
                                                          : holds_alone(base_, 0));
  Tensor folded = fold_into(base_, node, update.value, reuse);
  if (!carries_old_base_) record(node);
  if (is_adopted()) adoption_->base_is_written = true;
  carries_old_base_ = false;
  base_ = std::move(folded);
  if (pending_.size() == 1 && &node != root_.get()) {
    node.value = std::move(update.value);
    cached_.push(node);
  }
  pending_.erase(pending_.begin());
}

void FunctionalStorage::record(ViewNode& node) {
  if (!is_adopted() || node.recorded) return;
  if (!is_meta()) adoption_->regions.add(node.spec, storage_);
  node.recorded = true;
}

void FunctionalStorage::drop_cached_values(const ViewNode* except) {
  ViewNode* kept = nullptr;
  while (ViewNode* node = cached_.pop()) {
    if (node == except) {
      kept = node;
    } else {
      node->value = Tensor();
    }
  }
  if (kept != nullptr) cached_.push(*kept);
}

// Whether we hold every handle on the value's memory, apart from `other_handles` on the value
// itself. Ours are the base, the updates and views of them, which alias each other exactly as the
// tensors that they represent do.
bool FunctionalStorage::holds_alone(const Tensor& value, std::uint32_t other_handles) const {
  const Storage& memory = value.impl()->storage();
  if (memory.data() == nullptr || !may_write(memory)) return false;
  std::uint32_t ours = memory.has_bytes_to_itself() ? 0 : 1;  // The adoption's.
  const auto count = [&](const Tensor& held) {
    ours += held.defined() && &held.impl()->storage() == &memory &&
            held.impl()->use_count() == 1 + (held.is_same(value) ? other_handles : 0);
  };
  count(base_);
  if (ours == memory.use_count()) return true;
  for (const Update& update : pending_) count(update.value);
  cached_.for_each([&](const ViewNode& node) { count(node.value); });
  return ours == memory.use_count();
}

void FunctionalStorage::prepare_write(const Spec& spec) {
  if (is_adopted()) {
    if (adoption_->has_other_roots) widen(Bytes::of(spec), spec.dtype);
    adoption_->expects_write = true;
  }
  if (pending_.size() >= kLongestQueue) compute(*root_);
}

bool FunctionalStorage::may_overwrite(ViewNode& node, const Tensor& value) {
  drop_cached_values(&node);
  return holds_alone(value, 1);
}

void FunctionalStorage::write(ViewNode& node, Tensor value) {
  trace("queue a write to {}, generation {}", node.spec, generation_ + 1);
  // Memory that is exposed through a raw pointer is written immediately.
  const bool is_exposed = is_adopted() && storage_.exposure() != Access::None;
  if (is_adopted() && !is_exposed && !node.claimed && node.spec.numel() > 0) {
    adoption_->claim.extend(Bytes::of(node.spec));
    node.claimed = true;
  }
  if (&node == root_.get()) {
    record(node);
    if (is_adopted()) adoption_->base_is_written = true;
    pending_.clear();
    carries_old_base_ = false;
    base_ = std::move(value);
  } else if (pending_.size() > (carries_old_base_ ? 1U : 0U) && is_last_written(node)) {
    pending_.back().value = std::move(value);
  } else {
    pending_.push_back({Ref<ViewNode>::share(&node), std::move(value)});
  }
  drop_cached_values();
  ++generation_;
  if (is_exposed) return_to_memory();
  if (is_adopted()) ++adoption_->version;  // The dispatcher is about to increment it.
}

}  // namespace limpid::detail::functional
