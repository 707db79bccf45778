// The Record key: defers a thread's calls, and runs them when their results are needed.
//
// Three rules make the deferral unobservable:
// - A call is not deferred if it may throw because of its values, or uses memory that is exposed
//   through a raw pointer.
// - Reading elements, or taking a pointer, first runs the record.
// - A storage that a record refers to has the Record key. That routes any other thread's use of it
//   here, and that thread runs the record first if it has to.
#pragma once

#include "graph/compiler/recording/record_cache.h"

namespace limpid::recording {

/// Never destroyed, so that any thread may safely access any recorder.
class Recorder {
 public:
  /// The one that this thread's calls go to, or null.
  static Recorder* current();
  /// Takes a free recorder, and makes it the thread's.
  static Recorder& begin(RecordCache& cache, const Tally& tally);
  /// Runs what is left, and frees the recorder even if that throws.
  void end();

  static Results handle(const Call& call);
  static void synchronize(detail::Storage& storage, detail::Access access);

 private:
  /// The storage's number in the record, or kNone.
  Index find(const detail::Storage& storage) const;
  /// Adds the storage to the record if it is not there.
  Index hold(const Tensor& tensor, bool writes);
  void release(bool is_complete);
  /// Whether a record other than this one must run before the access.
  bool must_wait(const detail::Storage& storage, detail::Access access) const;
  Results record(const Call& call, const Specs& results);
  /// With the lock held.
  void run();
  void flush();
  /// Runs the record if it must come before the access.
  void run_if_before(const detail::Storage& storage, detail::Access access);

  detail::Mutex mutex_;
  Record record_;
  /// The indexes of storages that another record used first.
  std::unordered_map<const detail::Storage*, Index> shared_;
  /// The bytes added since the last count of the outside storages that only the record holds.
  int64_t unchecked_bytes_ = 0;
  RecordCache* cache_ = nullptr;
  Tally tally_;
  /// The exception, if any, that another thread caught while running the record.
  std::exception_ptr failure_;

  std::atomic<bool> is_taken_{true};
  /// The thread's previous recorder, and the next in the list of all recorders.
  Recorder *outer_ = nullptr, *next_ = nullptr;
};

}  // namespace limpid::recording
