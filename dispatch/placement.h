// Which device a call runs on. Internal to the library.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::detail {

/// The external device that holds the tensor, or else the CPU. The tensor may be undefined.
inline Device storage_device(const Tensor& tensor) {
  return tensor.defined() ? tensor.impl()->storage().device() : kCPU;
}

/// While this lives, results are made on `device`, and operands that are elsewhere are brought to
/// where they are needed. So `clone` is also the transfer between devices.
class [[nodiscard]] OnDevice {
 public:
  /// Throws if the device is not available.
  explicit OnDevice(Device device);

 private:
  Setting<Device> device_;
  IncludeGuard key_;
};

/// Where the call runs, Meta aside. Random numbers are always drawn on the CPU, so that a seed
/// gives the same ones on every device.
Device device_of(const Call& call);

/// Set by the layer that runs devices, once one is registered.
struct DeviceRegistry {
  bool (*has)(Device device);
  void (*synchronize)();
};
extern std::atomic<const DeviceRegistry*> device_registry;

}  // namespace limpid::detail
