#include "graph/compiler/executor/packed_weights.h"

#include <limpid/core/error.h>
#include "core/mutex.h"
#include "kernels/runtime/level.h"

#include <vector>

namespace limpid::exec {

using detail::Ref;
using detail::Storage;

struct PackedWeights::Copy {
  const std::byte* first;
  Dims sizes, strides;
  int form;
  kernels::Level level;
  int64_t floats;

  Ref<Storage> bytes;
  bool was_seen = false, has_weight = true;
  /// How often it has been outdated.
  std::uint64_t generation = 0;
};

namespace {

/// Windows that slide along a storage must not each keep a copy.
constexpr int64_t kMostCopies = 256, kMostGrowth = 8;

constinit detail::Mutex mutex;

struct Derived final : detail::LayerState {
  ~Derived() override {
    const std::lock_guard lock(mutex);
    outdate(false);
  }

  void outdate(bool has_weight) {
    for (const auto& weak : copies) {
      const auto copy = weak.lock();
      if (!copy) continue;
      copy->bytes = nullptr;
      copy->was_seen = false;
      copy->has_weight = has_weight;
      ++copy->generation;
    }
  }

  std::vector<std::weak_ptr<PackedWeights::Copy>> copies;
};

Ref<Storage> packed(const Packing& packing) {
  auto bytes = detail::make_ref<Storage>(packing.floats * int64_t{sizeof(float)});
  packing.pack(reinterpret_cast<float*>(bytes->data()));
  return bytes;
}

}  // namespace

std::shared_ptr<PackedWeights::Copy> PackedWeights::copy_for(Storage& storage,
                                                             const Packing& packing) {
  if (!storage.derived) storage.derived = detail::make_ref<Derived>();
  auto& derived = static_cast<Derived&>(*storage.derived);
  if (!storage.derived_is_current.exchange(true)) derived.outdate(true);
  std::erase_if(derived.copies, [](const auto& weak) { return weak.expired(); });
  int64_t floats = 0;
  for (const auto& weak : derived.copies) {
    auto copy = weak.lock();
    if (!copy) continue;
    if (copy->first == packing.first && copy->sizes == packing.spec.sizes &&
        copy->strides == packing.spec.strides && copy->form == packing.form &&
        copy->level == kernels::level()) {
      return copy;
    }
    floats += copy->floats;
  }
  if (std::ssize(derived.copies) >= kMostCopies ||
      floats * int64_t{sizeof(float)} > kMostGrowth * storage.size()) {
    return nullptr;
  }
  auto copy = std::make_shared<Copy>(Copy{packing.first, packing.spec.sizes, packing.spec.strides,
                                          packing.form, kernels::level(), packing.floats});
  derived.copies.push_back(copy);
  return copy;
}

Ref<Storage> PackedWeights::find(Storage* storage, const Packing& packing) {
  // A guard with a claim has counted its write already, but not made it.
  const bool sees_writes = storage != nullptr && storage->exposure() != detail::Access::Write &&
                           storage->has_bytes_to_itself() && storage->claims == 0;
  std::unique_lock lock(mutex);
  const std::shared_ptr<Copy> copy = sees_writes ? copy_for(*storage, packing) : nullptr;
  if (!copy) {
    lock.unlock();
    return packing.is_optional ? nullptr : packed(packing);
  }
  if (used_.insert(copy).second && used_.size() > next_sweep_) {
    std::erase_if(used_, [](const auto& each) { return !each->has_weight; });
    next_sweep_ = 2 * used_.size();
  }
  const bool waits = !std::exchange(copy->was_seen, true) && packing.is_optional;
  if (copy->bytes || waits) return copy->bytes;

  const std::uint64_t generation = copy->generation;
  lock.unlock();
  Ref<Storage> bytes;
  try {
    bytes = packed(packing);
  } catch (const Error&) {  // Out of memory.
    if (!packing.is_optional) throw;
  }
  lock.lock();
  if (copy->generation == generation) copy->bytes = bytes;
  return bytes;
}

}  // namespace limpid::exec
