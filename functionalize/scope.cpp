#include "functionalize/scope.h"

#include <limpid/dispatch/functions.h>
#include "core/layouts.h"
#include "functionalize/log.h"

namespace limpid::detail::functional {

namespace {

constexpr KeySet kKey = Key::Functionalize;

// What adopting a storage counts for, in bytes, towards the next sweep.
int64_t weight(const Storage& storage) { return 4096 + std::min<int64_t>(storage.size(), 1 << 28); }
constexpr int64_t kFirstSweep = 1 << 18;

Outside& memory() {
  static Outside& outside = *new Outside;
  return outside;
}

KeySet meta_key(const Storage& storage) {
  return KeySet(storage.keys.load() & KeySet(Key::Meta).bits());
}

void set(KeySet& keys, bool on) { keys = on ? keys | kKey : keys - kKey; }

}  // namespace

// On a storage of its own, so that the keys beneath see nothing of the layers above.
Tensor Outside::value(Storage& storage, const Spec& spec) {
  auto proxy = make_ref<Storage>(Storage::NoBytes(), storage.size(), meta_key(storage).bits());
  proxy->share_bytes_of(storage);
  return Tensor(make_ref<TensorImpl>(spec, std::move(proxy)));
}

constinit thread_local Scope* Scope::current_ = nullptr;

Scope::Scope() : Scope(memory()) {}

Scope::Scope(Outside& outside) : outside_(outside), sweep_credit_(kFirstSweep) {
  static std::atomic<std::uint64_t> count{0};
  number_ = ++count;
  ensure_builtins();
  enter();
}

Scope::~Scope() {
  leave();
  unwrap_all();
}

void Scope::enter() {
  before_ = {std::exchange(current_, this), std::exchange(thread_state.scope, number_),
             thread_state.included.has(Key::Functionalize),
             thread_state.excluded.has(Key::Functionalize)};
  set(thread_state.included, true);
  set(thread_state.excluded, false);
}

void Scope::leave() {
  if (!before_) return;
  current_ = before_->scope;
  thread_state.scope = before_->number;
  set(thread_state.included, before_->included);
  set(thread_state.excluded, before_->excluded);
  before_.reset();
}

void Scope::unwrap_all() {
  while (Wrapper* wrapper = wrappers_.pop()) {
    wrapper->tensor->own_keys &= ~kKey.bits();
    wrapper->tensor->functional = nullptr;
  }
  while (FunctionalStorage* storage = made_.pop()) storage->orphan();
  written_memory_.clear();
  latest_ = nullptr;
  adopted_.clear();
}

Tensor Scope::wrap(const Spec& spec, Tensor value) {
  const KeySet keys = kKey | meta_key(value.impl()->storage());
  auto storage = make_ref<Storage>(Storage::NoBytes(), spec.storage_bytes(), keys.bits());
  auto functional = make_ref<FunctionalStorage>(*this, *storage, spec, std::move(value));
  made_.push(*functional);
  storage->functional = std::move(functional);
  return Tensor(make_ref<TensorImpl>(spec, std::move(storage)));
}

void Scope::attach(const Tensor& tensor, FunctionalStorage& storage, Ref<ViewNode> node) {
  TensorImpl& impl = *tensor.impl();
  if (!impl.functional) {
    auto wrapper = make_ref<Wrapper>();
    wrapper->tensor = &impl;
    wrappers_.push(*wrapper);
    impl.functional = std::move(wrapper);
    impl.own_keys |= kKey.bits();
  }
  wrapper_of(tensor)->storage = &storage;
  wrapper_of(tensor)->node = std::move(node);
}

FunctionalStorage* Scope::find(const Storage& storage) const {
  if (storage.functional) return static_cast<FunctionalStorage*>(storage.functional.get());
  const auto found = adopted_.find(&storage);
  return found == adopted_.end() ? nullptr : found->second.storage.get();
}

FunctionalStorage& Scope::storage_of(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  auto* storage = impl.functional
                      ? wrapper_of(tensor)->storage
                      : static_cast<FunctionalStorage*>(impl.storage().functional.get());
  if (storage != nullptr && storage->scope() != this) refuse_foreign(tensor);
  if (storage != nullptr && !(has_foreign_memory_ && storage->is_adopted())) return *storage;
  if (latest_ == nullptr || &latest_->storage->storage() != &impl.storage()) {
    const auto found = adopted_.find(&impl.storage());
    latest_ = found != adopted_.end() ? &found->second : &adopt(impl.shared_storage());
  }
  Adopted& adopted = *latest_;
  if (has_foreign_memory_ && adopted.compared < written_memory_.size()) require_own_memory(adopted);
  return *adopted.storage;
}

Scope::Adopted& Scope::adopt(const Ref<Storage>& storage) {
  if (sweep_credit_ < 0) sweep();
  trace("adopt a storage of {} bytes", storage->size());
  sweep_credit_ -= weight(*storage);
  has_foreign_memory_ |= storage->origin() != Storage::Origin::Own;
  return adopted_.emplace(storage.get(), Adopted{make_ref<FunctionalStorage>(*this, storage)})
      .first->second;
}

void Scope::require_own_memory(Adopted& adopted) {
  const Storage& own = adopted.storage->storage();

  for (; adopted.compared < written_memory_.size(); ++adopted.compared) {
    const Storage& other = *written_memory_[adopted.compared];
    require(&other == &own || own.size() == 0 || !share_bytes(own, other),
            "this tensor lies over the memory of another that was written under the "
            "FunctionalizeGuard, but is not a view of it; wrap the memory once and take views of "
            "that tensor");
  }
}

// A write to someone else's memory must still be made when its last tensor is gone.
void Scope::sweep() {
  written_memory_.clear();
  latest_ = nullptr;
  sweep_credit_ = kFirstSweep;
  for (auto entry = adopted_.begin(); entry != adopted_.end();) {
    const Storage& storage = *entry->first;
    const bool written = entry->second.storage->generation() > 0;
    if (storage.use_count() == 1 && (!written || storage.origin() == Storage::Origin::Own)) {
      entry = adopted_.erase(entry);
      continue;
    }
    if (written && storage.data() != nullptr) written_memory_.push_back(&storage);
    sweep_credit_ += weight(storage);
    entry++->second.compared = 0;
  }
}

ViewNode& Scope::node_of(const Tensor& tensor, FunctionalStorage& storage) {
  Wrapper* wrapper = wrapper_of(tensor);
  if (wrapper == nullptr) return storage.node_of(tensor.spec());
  if (!wrapper->node || !storage.knows(*wrapper->node))
    wrapper->node = storage.window(tensor.spec());
  return *wrapper->node;
}

Tensor Scope::value_of(const Tensor& tensor) {
  FunctionalStorage& storage = storage_of(tensor);
  if (tensor.numel() == 0) return empty(tensor.sizes(), tensor.options());
  storage.require_fresh(tensor.spec());
  return storage.value(node_of(tensor, storage));
}

FunctionalStorage& Scope::prepare_write(const Tensor& tensor) {
  FunctionalStorage& storage = storage_of(tensor);
  if (tensor.numel() == 0) return storage;
  const Storage& memory = storage.storage();
  if (storage.is_adopted()) {
    require(
        memory.origin() != Storage::Origin::Borrowed || memory.wrapped_in_scope != number_,
        "cannot write to borrowed memory that was wrapped inside the FunctionalizeGuard, for it "
        "may be gone when the guard ends; call from_blob before the guard, or give it a deleter");
    storage.require_fresh(tensor.spec());
    if (storage.generation() == 0 && memory.data() != nullptr) written_memory_.push_back(&memory);
  }
  const bool repeats = node_of(tensor, storage).repeats;
  storage.prepare_write(tensor.spec());
  if (repeats) attach(tensor, storage, storage.window(tensor.spec()));
  return storage;
}

void refuse_foreign(const Tensor& tensor) {
  const auto* made = static_cast<FunctionalStorage*>(tensor.impl()->storage().functional.get());
  require(
      made == nullptr || made->scope() != nullptr,
      "this tensor's elements were lost, for the FunctionalizeGuard that held them failed to end");
  refuse_held_elsewhere();
}

}  // namespace limpid::detail::functional
