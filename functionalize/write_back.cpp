// Flushes a scope's values to memory. Values that a write would clobber are copied first.
#include "core/layouts.h"
#include "dispatch/handlers.h"
#include "functionalize/log.h"
#include "functionalize/scope.h"
#include "kernels/loops/copy.h"

#include <cstring>
#include <exception>

namespace limpid::detail::functional {

// An update to adopted memory that nobody has read needs no fold: it goes straight to its region.
void FunctionalStorage::finish_values() {
  if (is_meta()) return;
  if (!is_adopted()) {
    compute(*root_);
  } else if (carries_old_base_) {
    fold_one();
  }
  drop_cached_values();
}

void FunctionalStorage::take_bytes() {
  if (is_meta()) return;
  const Spec& root = root_->spec;
  const Storage& memory = base_.impl()->storage();
  if (memory.size() == storage_.size() && same_elements(base_.spec(), root) &&
      holds_alone(base_, 0) && base_.nbytes() == storage_.size()) {
    return storage_.share_bytes_of(memory);
  }
  storage_.allocate();
  if (base_.nbytes() < storage_.size()) std::memset(storage_.data(), 0, storage_.size());
  store(base_, root, storage_);
}

bool FunctionalStorage::is_in_place(const Tensor& value, const Spec& spec) const {
  return value.impl()->storage().data() == storage_.data() && same_elements(value.spec(), spec);
}

void FunctionalStorage::leave_adopted_memory() {
  // A value may stay where it belongs, unless an older one is to be copied over it first.
  bool follows_a_copy = false;
  const auto leave = [&](Tensor& value, const Spec& spec) {
    follows_a_copy |= !is_in_place(value, spec);
    if (!follows_a_copy || value.impl()->storage().has_bytes_to_itself()) return;
    value = kernels::duplicate(value, value.dtype());
  };
  if (is_meta()) return;
  if (adoption_->base_is_written) leave(base_, root_->spec);
  for (Update& update : pending_) leave(update.value, update.node->spec);
}

void FunctionalStorage::write_back() {
  if (is_meta()) return;
  trace("write back to a storage of {} bytes, {} updates directly", storage_.size(),
        pending_.size());
  storage_.note_write();
  if (adoption_->base_is_written && !is_in_place(base_, root_->spec)) {
    adoption_->regions.copy(base_, root_->spec, storage_);
  }
  for (const auto& [node, value] : pending_) {
    if (!is_in_place(value, node->spec)) store(value, node->spec, storage_);
  }
}

void FunctionalStorage::return_to_memory() {
  const std::uint32_t version = storage_.version();
  finish_values();
  if (adoption_->base_is_written || !pending_.empty()) {
    leave_adopted_memory();
    write_back();
  }
  pending_.clear();
  base_ = Tensor();
  adoption_->base_is_written = false;
  adoption_->version = version;
  const Storage* memory = adoption_->memory.get();
  if (memory != nullptr &&
      (memory->data() != storage_.data() || memory->size() != storage_.size())) {
    adoption_->forget_memory();
  }
}

void Scope::settle() {
  const ExcludeGuard beneath(KeySet::from(Key::Functionalize));
  const Setting<KeySet> at_once(thread_state.included, thread_state.included - Key::Record);
  std::exception_ptr failure;
  const auto succeeds = [&](FunctionalStorage& storage, void (FunctionalStorage::*step)()) {
    try {
      (storage.*step)();
      return true;
    } catch (...) {
      if (!failure) failure = std::current_exception();
      return false;
    }
  };
  // If a mode throws, the value is recomputed beneath it, so that no write is lost.
  const auto finish = [&](FunctionalStorage& storage) {
    if (succeeds(storage, &FunctionalStorage::finish_values)) return true;
    const BackendGuard backend;
    return succeeds(storage, &FunctionalStorage::finish_values);
  };

  while (FunctionalStorage* made = made_.pop()) {
    Storage& storage = made->storage();
    if (finish(*made) && succeeds(*made, &FunctionalStorage::take_bytes)) {
      storage.keys &= ~std::uint64_t{KeySet(Key::Functionalize).bits()};
      storage.functional = nullptr;
    } else {
      made->orphan();
    }
  }
  for (auto& [memory, adopted] : adopted_) {
    FunctionalStorage& storage = *adopted;
    if (storage.generation() == 0 || memory->use_count() == 1 || !finish(storage) ||
        !succeeds(storage, &FunctionalStorage::leave_adopted_memory)) {
      storage.orphan();
    }
  }
  for (auto& [memory, adopted] : adopted_) {
    if (adopted->scope() != nullptr) succeeds(*adopted, &FunctionalStorage::write_back);
  }
  unwrap_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace limpid::detail::functional
