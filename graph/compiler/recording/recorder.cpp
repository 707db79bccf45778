#include "graph/compiler/recording/recorder.h"

#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"

#include <algorithm>

namespace limpid::recording {
namespace {

using detail::Access;
using detail::Storage;
using detail::thread_state;

/// A record runs when it alone keeps this many bytes alive.
constexpr int64_t kMostUnwanted = 1 << 25;
/// A result this large is computed immediately, so that running out of memory throws where it would
/// in eager mode.
constexpr int64_t kHuge = 1 << 30;

// The fields of `Storage::keys`. The number is the storage's index in the first record to use it.
constexpr std::uint64_t kKey = KeySet(Key::Record).bits();
constexpr std::uint64_t kOneWriter = Storage::kOneWriter, kOneNumber = kOneWriter << 12,
                        kOneRecord = Storage::kOneRecord;
static_assert(2 * kMostPlaces <= kOneRecord / kOneNumber);
std::uint64_t writers(std::uint64_t keys) { return keys % kOneNumber / kOneWriter; }
std::uint64_t number(std::uint64_t keys) { return keys % kOneRecord / kOneNumber; }
std::uint64_t records(std::uint64_t keys) { return keys / kOneRecord; }

constinit std::atomic<Recorder*> all_recorders{nullptr};
constinit thread_local Recorder *innermost = nullptr, *running = nullptr;

template <class Change>
std::uint64_t update(std::atomic<std::uint64_t>& keys, const Change& change) {
  std::uint64_t old = keys.load(std::memory_order_relaxed);
  while (!keys.compare_exchange_weak(old, change(old))) {
  }
  return old;
}

enum class When : std::uint8_t {
  Later,
  Alone,    ///< Immediately, but still through any custom backend.
  Eagerly,  ///< Immediately, as in eager mode.
};

// `alone` is for a call that touches memory which a pointer reaches.
When schedule_for_tensors(const Call& call, When alone) {
  When when = When::Later;
  for_each_tensor(call, [&](const Tensor& tensor, Access access) {
    if (!tensor.defined()) return;
    const Access exposure = tensor.impl()->storage().exposure();
    if (exposure != Access::None && std::max(exposure, access) == Access::Write) {
      when = std::max(when, alone);
    }
    if (tensor.impl()->numel() == 0) when = When::Eagerly;
  });
  return when;
}

// Throws if the call's shape rule does. Fills in the specs of the results that the call returns.
When schedule(const Call& call, bool has_backend, Specs& results) {
  const When alone = has_backend ? When::Alone : When::Eagerly;
  When when = schedule_for_tensors(call, alone);
  if (when == When::Eagerly ||
      call.op->has(kDataDependent | kHigherOrder | kSideEffect | kAddressesStorage) ||
      call.operands.size() >= kMostPlaces) {
    return When::Eagerly;
  }
  if (call.op->has(kView)) {
    results.push_back(detail::view_copy_spec(call));
  } else {
    detail::infer(call, results);
  }
  if (results.empty() || (call.form == Form::Out && call.out->sizes() != results[0].sizes)) {
    return When::Eagerly;
  }
  if (call.op->checks_values(results[0].dtype)) when = alone;
  if (call.writes()) results.resize(results.size() - call.written().size());
  for (const Spec& result : results) {
    const int64_t bytes = result.storage_bytes();
    when = std::max(when, bytes == 0 ? When::Eagerly : bytes >= kHuge ? alone : When::Later);
  }
  return when;
}

Results run_eagerly(const Call& call) {
  const ExcludeGuard beneath(Key::Record);
  return redispatch(call);
}

}  // namespace

Recorder* Recorder::current() { return thread_state.is_active(Key::Record) ? innermost : nullptr; }

Recorder& Recorder::begin(RecordCache& cache, const Tally& tally) {
  Recorder* recorder = all_recorders;
  while (recorder != nullptr && (recorder->is_taken_ || recorder->is_taken_.exchange(true))) {
    recorder = recorder->next_;
  }
  if (recorder == nullptr) {
    [[maybe_unused]] static const bool installed =
        (detail::set_handler(Key::Record, {.run = handle, .synchronize = synchronize}), true);
    recorder = new Recorder;
    recorder->next_ = all_recorders;
    while (!all_recorders.compare_exchange_weak(recorder->next_, recorder)) {
    }
  }
  recorder->cache_ = &cache;
  recorder->tally_ = tally;
  recorder->outer_ = std::exchange(innermost, recorder);
  thread_state.included = thread_state.included | Key::Record;
  return *recorder;
}

void Recorder::end() {
  Recorder** link = &innermost;
  while (*link != nullptr && *link != this) link = &(*link)->outer_;
  if (*link == nullptr)
    throw Error("CompileGuard", "expected to end on the thread that it began on");
  *link = outer_;
  if (innermost == nullptr) thread_state.included = thread_state.included - Key::Record;

  std::unique_lock lock(mutex_);
  try {
    run();
  } catch (...) {
    failure_ = std::current_exception();
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  cache_->end_call(tally_);
  lock.unlock();
  is_taken_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

Index Recorder::find(const Storage& storage) const {
  const std::uint64_t keys = storage.keys.load(std::memory_order_relaxed);
  if (records(keys) == 0) return kNone;
  const Index first = number(keys);
  if (first < record_.memories.size() && record_.memories[first].storage.get() == &storage) {
    return first;
  }
  const auto found = shared_.find(&storage);
  return found == shared_.end() ? kNone : found->second;
}

Index Recorder::hold(const Tensor& tensor, bool writes) {
  Storage& storage = tensor.impl()->storage();
  Index memory = find(storage);
  if (memory == kNone) {
    memory = record_.memories.size();
    record_.memories.push_back({.storage = tensor.impl()->shared_storage(), .written = writes});
    const std::uint64_t before = update(storage.keys, [&](std::uint64_t keys) {
      if (records(keys) == 0) keys |= kKey | memory * kOneNumber;
      return keys + kOneRecord + (writes ? kOneWriter : 0);
    });
    if (records(before) > 0) shared_.emplace(&storage, memory);
    unchecked_bytes_ += storage.size();
  } else if (writes && !record_.memories[memory].written) {
    record_.memories[memory].written = true;
    storage.keys += kOneWriter;
  }
  return memory;
}

// A result that was never computed keeps the key but has no record, so any use of it throws.
void Recorder::release(bool is_complete) {
  for (const Record::Memory& memory : record_.memories) {
    if (!memory.kept) continue;
    const bool is_lost = !is_complete && memory.made && memory.storage->data() == nullptr;
    update(memory.storage->keys, [&](std::uint64_t keys) {
      keys -= kOneRecord + (memory.written ? kOneWriter : 0);
      return records(keys) > 0 ? keys : keys % kOneWriter & ~(is_lost ? 0 : kKey);
    });
  }
  record_.clear();
  if (!shared_.empty()) shared_.clear();
  unchecked_bytes_ = 0;
}

void Recorder::run() {
  if (record_.empty()) return;
  const detail::Setting<Recorder*> as_running(running, this);
  const detail::Setting<detail::ThreadState> plain(
      thread_state, {.included = {},
                     .excluded = Key::Record | Key::Batch | Key::Autograd,
                     .grad_enabled = false});
  record_.close();
  bool has_written = false;
  try {
    if (const auto program = cache_->program_for(record_, tally_)) {
      program->run(record_, has_written);
    } else {
      has_written = true;
      record_.interpret();
    }
  } catch (...) {
    // If a backend fails, or a program cannot have its buffers, the record is interpreted instead.
    try {
      if (!has_written) record_.interpret();
    } catch (...) {
      release(false);
      throw;
    }
    release(!has_written);
    if (has_written || cache_->must_compile()) throw;
    return;
  }
  release(true);
}

void Recorder::flush() {
  const std::lock_guard lock(mutex_);
  run();
}

bool Recorder::must_wait(const Storage& storage, Access access) const {
  const std::uint64_t keys = storage.keys;
  if ((keys & kKey) == 0) return false;
  const Index own = find(storage);
  if (own == kNone) return access == Access::Write || writers(keys) > 0 || records(keys) == 0;
  return access == Access::Write ? records(keys) > 1
                                 : writers(keys) > (record_.memories[own].written ? 1U : 0U);
}

void Recorder::run_if_before(const Storage& storage, Access access) {
  const std::uint64_t keys = storage.keys;
  if ((access == Access::Write ? records(keys) : writers(keys)) == 0) return;
  if (this == running || !is_taken_) return;
  const std::lock_guard lock(mutex_);
  const Index memory = find(storage);
  if (memory == kNone || (access == Access::Read && !record_.memories[memory].written)) return;
  try {
    run();
  } catch (...) {
    if (this != innermost) failure_ = std::current_exception();
    throw;
  }
}

// The thread's own records come first, since to look into another's waits while that one runs.
void Recorder::synchronize(Storage& storage, Access access) {
  for (Recorder* each = innermost; each != nullptr; each = each->outer_)
    each->run_if_before(storage, access);
  for (Recorder* each = all_recorders; each != nullptr; each = each->next_)
    each->run_if_before(storage, access);
  const std::uint64_t keys = storage.keys;
  require((keys & kKey) == 0 || records(keys) > 0,
          "this tensor has no elements, for the compiled call that was to compute them failed");
}

Results Recorder::record(const Call& call, const Specs& specs) {
  const Index first_place = record_.places.size();
  for_each_tensor(call, [&](const Tensor& tensor, Access access) {
    if (!tensor.defined()) return record_.add_absent_place();
    record_.add_place(hold(tensor, access == Access::Write), tensor.impl()->spec());
  });
  const Index first_result = record_.places.size();
  Results results;
  for (const Spec& spec : specs) {
    const Index memory = record_.memories.size();
    auto storage = detail::make_ref<Storage>(Storage::NoBytes(), spec.storage_bytes(), 0);
    storage->keys.store(kKey + kOneWriter + memory * kOneNumber + kOneRecord,
                        std::memory_order_relaxed);
    record_.memories.push_back({.storage = storage, .made = true, .written = true});
    record_.add_place(memory, spec);
    unchecked_bytes_ += storage->size();
    results.emplace_back(detail::make_ref<detail::TensorImpl>(spec, std::move(storage)));
  }
  record_.add_entry(call, first_place, first_result);

  int64_t unwanted = 0;
  if (unchecked_bytes_ > kMostUnwanted) {
    unchecked_bytes_ = 0;
    for (const Record::Memory& memory : record_.memories) {
      if (!memory.made && memory.storage->handles() == 0) unwanted += memory.storage->size();
    }
  }
  if (record_.places.size() >= kMostPlaces || unwanted > kMostUnwanted) run();
  return results;
}

Results Recorder::handle(const Call& call) {
  const bool moves_no_elements =
      call.op->has(kView) && !call.op->has(kGrows) && !detail::copies_view(call);
  if (moves_no_elements) return run_eagerly(call);
  const auto wait_for_all = [&] {
    for_each_tensor(call, [](const Tensor& tensor, Access access) {
      if (tensor.defined()) detail::await_recorded(tensor.impl()->storage(), access);
    });
  };

  Recorder* own = current();
  Specs specs;
  const When when =
      own != nullptr ? schedule(call, own->cache_->must_compile(), specs) : When::Eagerly;
  if (when == When::Alone) own->flush();
  if (when == When::Eagerly) {
    wait_for_all();
    return run_eagerly(call);
  }

  std::unique_lock lock(own->mutex_);
  bool waits = false;
  for_each_tensor(call, [&](const Tensor& tensor, Access access) {
    waits |= tensor.defined() && own->must_wait(tensor.impl()->storage(), access);
  });
  if (waits) {
    lock.unlock();
    wait_for_all();
    lock.lock();
  }
  Results results = own->record(call, specs);
  if (when == When::Alone) own->run();
  return results;
}

}  // namespace limpid::recording
