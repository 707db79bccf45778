// The Record key: puts off a thread's calls, and runs them when their results are needed.
//
// Nothing can tell, because of three rules:
// - A call whose outcome could show at once is not put off: one that may be refused for its values,
//   and one on memory that a pointer reaches.
// - Reading elements, or taking a pointer, first runs the record.
// - Each storage says that a record refers to it. That brings any other thread's use of it here,
//   and that thread runs the record if it must come first.
#pragma once

#include "graph/compiler/recording/record_cache.h"

namespace limpid::recording {

/// Never destroyed, so that any thread may look into any at any time.
class Recorder {
 public:
  /// The one that this thread's calls go to, or null.
  static Recorder* current();
  /// Takes one that is free, and makes it the thread's.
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

  detail::Mutex mutex_;
  Record record_;
  /// The numbers of storages that another record had first.
  std::unordered_map<const detail::Storage*, Index> shared_;
  /// The bytes of outside storages since it was last seen how many only the record keeps alive.
  int64_t unchecked_bytes_ = 0;
  RecordCache* cache_ = nullptr;
  Tally tally_;
  /// What another thread met when it ran the record.
  std::exception_ptr failure_;

  std::atomic<bool> is_taken_{true};
  /// The one that the thread had before, and the next of all that there are.
  Recorder *outer_ = nullptr, *next_ = nullptr;
};

}  // namespace limpid::recording
