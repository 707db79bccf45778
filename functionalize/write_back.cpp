// The end of a scope. No adopted memory changes until every final value is safe.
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

void FunctionalStorage::leave_adopted_memory() {
  const auto leave = [](Tensor& value) {
    if (!value.impl()->storage().has_bytes_to_itself())
      value = kernels::duplicate(value, value.dtype());
  };
  if (is_meta()) return;
  if (adoption_->base_is_written) leave(base_);
  for (Update& update : pending_) leave(update.value);
}

void FunctionalStorage::write_back() {
  if (is_meta()) return;
  trace("write back to a storage of {} bytes, {} updates directly", storage_.size(),
        pending_.size());
  if (!adoption_->regions.empty()) adoption_->regions.copy(base_, root_->spec, storage_);
  for (const Update& update : pending_) store(update.value, update.node->spec, storage_);
}

void Scope::settle() {
  const ExcludeGuard beneath(KeySet::from(Key::Functionalize));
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
  // What a mode refuses is computed beneath it, so that the refusal loses no write.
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
    FunctionalStorage& storage = *adopted.storage;
    const bool is_seen = memory->use_count() > 1 || memory->origin() != Storage::Origin::Own;
    if (storage.generation() == 0 || !is_seen || !finish(storage) ||
        !succeeds(storage, &FunctionalStorage::leave_adopted_memory)) {
      storage.orphan();
    }
  }
  for (auto& [memory, adopted] : adopted_) {
    if (adopted.storage->scope() != nullptr)
      succeeds(*adopted.storage, &FunctionalStorage::write_back);
  }
  unwrap_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace limpid::detail::functional
