// The whole contract of a device backend; docs/devices.md builds one step by step.
//
// A device holds values: immutable, dense, row-major arrays with at least one element. It never
// sees a write, a view or a stride, because limpid functionalizes the tensors on it. limpid checks
// sizes and dtypes before it asks for anything, decomposes what the device does not support, and
// calls one device from one thread at a time. If a method throws, the user gets an Error that names
// the device.
#pragma once

#include <limpid/dispatch/call.h>

#include <memory>
#include <string>
#include <vector>

namespace limpid {

class Graph;
struct DeviceOptions;
struct Signature;

class DeviceBackend {
 public:
  /// Whatever holds a value's elements. It is the same object until the tensor is written, so its
  /// address can key a cache. Values may share one. It may be destroyed on any thread.
  using Buffer = std::shared_ptr<void>;
  /// From a graph's inputs to its outputs.
  using Program = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

  DeviceBackend() = default;
  DeviceBackend(const DeviceBackend&) = delete;
  DeviceBackend& operator=(const DeviceBackend&) = delete;
  virtual ~DeviceBackend() = default;

  /// A value with the sizes and dtype of `spec`, and these elements.
  virtual Tensor upload(std::span<const std::byte> elements, const Spec& spec) = 0;
  virtual void download(const Tensor& value, std::span<std::byte> elements) = 0;

  /// Whether it can hold the dtype. Values of other dtypes stay on the host, and the CPU computes
  /// with them.
  virtual bool supports_dtype(DType /*dtype*/) const { return true; }
  /// Whether it can run the call, whose operands are Meta tensors. The default is the primitives.
  virtual bool supports(const Call& call) const;

  /// Computes one value for each of `results`. It must throw if an index is out of range. An eager
  /// device needs this, and a lazy one this or `compile`.
  virtual Results run(const Call& call, std::span<const Spec> results);
  /// Prepares a pure graph of supported calls, which outlives the program. An output that is the
  /// new value of an input names that input in the signature. The default calls `run` for each
  /// node.
  virtual Program compile(const Graph& graph, const Signature& signature);

  /// The device that this was registered as.
  Device device() const { return device_; }
  /// A value on this device. It is only a handle: no operator may be called on it.
  Tensor make_value(const Spec& spec, Buffer buffer) const;
  static const Buffer& buffer_of(const Tensor& value);
  template <class T>
  static T& buffer_as(const Tensor& value) {
    return *static_cast<T*>(buffer_of(value).get());
  }
  /// Whether an operand or an input is donated: nothing reads it after this call, so a result may
  /// take over its buffer. Overwrite it only once nothing can fail any more.
  static bool may_overwrite(const Tensor& value);

 private:
  friend Device register_device(std::string_view, std::shared_ptr<DeviceBackend>,
                                const DeviceOptions&);
  Device device_;
};

struct DeviceOptions {
  /// Records calls, and compiles them as one graph when a value is read, when a backward pass ends,
  /// or at `synchronize()`. An eager device gets each call at once.
  bool lazy = false;
  /// Whether the CPU runs a call that the device cannot, even decomposed. If not, it is refused.
  bool cpu_fallback = true;
  /// How many compiled graphs to keep.
  std::size_t max_programs = 1024;
};

/// Makes `x.to(Device(name))` work, for the rest of the process. The name may have an index, as in
/// "npu:1". Throws if it is taken.
Device register_device(std::string_view name, std::shared_ptr<DeviceBackend> backend,
                       const DeviceOptions& options = {});

/// Totals since the device was registered.
struct DeviceStats {
  std::int64_t bytes_uploaded = 0, bytes_downloaded = 0;
  /// How many graphs it has compiled, and how many times it has run one.
  std::int64_t compilations = 0, runs = 0;
  /// How many calls the CPU has run in its place. LIMPID_LOGS=fallback names them.
  std::int64_t fallbacks = 0;
};
DeviceStats device_stats(Device device);

/// Whether it is one of the few simple calls that all others decompose into; see docs/devices.md.
bool is_primitive(const Call& call);

}  // namespace limpid
