// The calls of one device, from all threads, in order. Internal to the library.
//
// Each call is added to a record, as under `compile`. The record is functionalized into a pure
// graph, whose program is cached. An eager device is one whose record runs after every call.
#pragma once

#include "core/mutex.h"
#include "graph/compiler/recording/record_cache.h"
#include "graph/device/contents.h"
#include "graph/device/port.h"

namespace limpid::devices {

/// Never destroyed, so that tensors may outlive `main`.
class Stream {
 public:
  Stream(std::shared_ptr<DeviceBackend> backend, const DeviceOptions& options);

  Device device() const { return port_.device(); }
  DeviceStats stats();

  /// Not for a view. `call`'s tensors are on this device or on the CPU, and those that it writes
  /// are on this device.
  Results call(const Call& call);
  /// A CPU tensor with the same elements and order of dimensions, for reading only.
  Tensor read(const Tensor& tensor);
  /// Runs what is recorded.
  void synchronize();

 private:
  class Turn;

  Tensor make_tensor(const Spec& spec, Tensor value);
  Tensor upload(const Tensor& tensor);
  Tensor download(const Tensor& tensor);
  /// A new CPU storage with the same bytes.
  detail::Ref<detail::Storage> bytes_of(const detail::Storage& storage);
  /// Extends the value with zeros if the storage has grown.
  void follow_growth(const detail::Storage& storage);

  Results submit(const Call& call);
  /// The results of the call's fresh form, on this device.
  Results compute_on_cpu(const Call& call);
  Results record(const Call& call, const Specs& specs);
  void hold(const Tensor& tensor, bool writes);
  void run();
  /// Throws the first refusal that the CPU meets.
  void replay_on_cpu();
  void release();

  detail::Mutex mutex_;
  Port port_;
  recording::RecordCache cache_;
  recording::Record record_;
  /// Since the record last ran.
  int64_t bytes_uploaded_ = 0;
};

}  // namespace limpid::devices
