#include "functionalize/scope.h"

#include <limpid/ops/functions.h>
#include "dispatch/handlers.h"
#include "functionalize/empty_views.h"
#include "functionalize/log.h"

namespace limpid::detail::functional {

namespace {

constexpr KeySet kKey = Key::Functionalize;

// What adopting a storage costs, in bytes, against the credit before the next sweep.
int64_t weight(const Storage& storage) { return 4096 + std::min<int64_t>(storage.size(), 1 << 28); }
constexpr int64_t kFirstSweep = 1 << 18;

Outside& memory() {
  static Outside& outside = *new Outside;
  return outside;
}

KeySet meta_key(const Storage& storage) {
  return KeySet(storage.keys.load() & KeySet(Key::Meta).bits());
}

// The keys that a scope sets. Its calls go to the backend at once, even under `compile`.
constexpr KeySet kSwitched = kKey | Key::Record;
void restore(KeySet& keys, KeySet before) {
  keys = (keys - kSwitched) | (before - (before - kSwitched));
}

}  // namespace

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
             thread_state.included, thread_state.excluded};
  thread_state.included = (thread_state.included - kSwitched) | kKey;
  thread_state.excluded = thread_state.excluded - kKey;
}

void Scope::leave() {
  if (!before_) return;
  current_ = before_->scope;
  thread_state.scope = before_->number;
  restore(thread_state.included, before_->included);
  restore(thread_state.excluded, before_->excluded);
  before_.reset();
}

void Scope::unwrap_all() {
  while (Wrapper* wrapper = wrappers_.pop()) {
    wrapper->tensor->own_keys &= ~kKey.bits();
    wrapper->tensor->functional = nullptr;
  }
  while (FunctionalStorage* storage = made_.pop()) storage->orphan();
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
  return found == adopted_.end() ? nullptr : found->second.get();
}

FunctionalStorage& Scope::storage_of(const Tensor& tensor) {
  const TensorImpl& impl = *tensor.impl();
  auto* storage = impl.functional
                      ? wrapper_of(tensor)->storage
                      : static_cast<FunctionalStorage*>(impl.storage().functional.get());
  if (storage != nullptr && storage->scope() != this) refuse_foreign(tensor);
  if (storage != nullptr) return *storage;

  if (latest_ == nullptr || &latest_->storage() != &impl.storage()) {
    const auto found = adopted_.find(&impl.storage());
    latest_ = found != adopted_.end() ? found->second.get() : &adopt(impl.shared_storage());
  }
  return *latest_;
}

FunctionalStorage& Scope::adopt(const Ref<Storage>& storage) {
  if (sweep_credit_ < 0) sweep();
  trace("adopt a storage of {} bytes", storage->size());
  sweep_credit_ -= weight(*storage);
  return *adopted_.emplace(storage.get(), make_ref<FunctionalStorage>(*this, storage))
              .first->second;
}

void Scope::sweep() {
  latest_ = nullptr;
  sweep_credit_ = kFirstSweep;
  std::erase_if(adopted_, [](const auto& entry) { return entry.first->use_count() == 1; });
  for (const auto& entry : adopted_) sweep_credit_ += weight(*entry.first);
}

ViewNode& Scope::node_of(const Tensor& tensor, FunctionalStorage& storage) {
  Wrapper* wrapper = wrapper_of(tensor);
  if (wrapper == nullptr) return storage.node_of(tensor.spec());
  if (!wrapper->node || !storage.knows(*wrapper->node))
    wrapper->node = storage.window(tensor.spec());
  return *wrapper->node;
}

Tensor Scope::value_of(const Tensor& tensor) {
  if (tensor.impl()->storage().device().is_external()) return tensor;
  FunctionalStorage& storage = storage_of(tensor);
  if (!has_node(tensor, storage)) return empty(tensor.sizes(), tensor.options());
  await_recorded(storage.storage(), Access::Read);
  storage.require_fresh(tensor.spec());
  storage.follow_memory();
  return storage.value(node_of(tensor, storage));
}

FunctionalStorage& Scope::prepare_write(const Tensor& tensor) {
  FunctionalStorage& storage = storage_of(tensor);
  if (!has_node(tensor, storage)) return storage;
  await_recorded(storage.storage(), Access::Write);
  storage.require_fresh(tensor.spec());
  storage.follow_memory();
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
