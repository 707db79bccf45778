// The one way to a device's backend: it checks what comes back, counts, and names the device in
// every error. Internal to the library.
//
// A *value* here is a handle that the backend made, or else a contiguous CPU tensor that nothing
// writes. Either is moved to where it is needed.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/dispatch/device.h>

namespace limpid::devices {

/// What a value on a device holds. Each has its own, so a buffer's use count is its number of
/// values.
struct Handle final : detail::LayerState {
  explicit Handle(DeviceBackend::Buffer buffer) : buffer(std::move(buffer)) {}

  DeviceBackend::Buffer buffer;
  bool is_donated = false;
};

/// Null if the tensor is not a handle.
Handle* handle_of(const Tensor& value);

class Port {
 public:
  Port(std::shared_ptr<DeviceBackend> backend, const DeviceOptions& options)
      : options(options), backend_(std::move(backend)) {}

  DeviceBackend& backend() const { return *backend_; }
  Device device() const { return backend_->device(); }

  bool can_hold(const Spec& spec) const;
  /// On the device, if that can hold it.
  Tensor uploaded(const Tensor& value);
  /// The same for the elements of a CPU tensor, which may be written afterwards.
  Tensor snapshot(const Tensor& tensor);
  Tensor downloaded(const Tensor& value);
  /// Another value with the same elements.
  Tensor shared(const Tensor& value) const;

  /// Runs the backend's code. `action` completes "failed to ...".
  void attempt(std::string_view action, detail::FunctionRef<void()> code) const;

  const DeviceOptions options;
  DeviceStats stats;

 private:
  std::shared_ptr<DeviceBackend> backend_;
};

/// Throws unless the backend has given a value on its device with these sizes and this dtype.
void require_value(const DeviceBackend& backend, const Tensor& given, const Spec& expected);

}  // namespace limpid::devices
