#include "dispatch/placement.h"

#include "core/check.h"

namespace limpid {

std::atomic<const detail::DeviceRegistry*> detail::device_registry{nullptr};

bool is_available(Device device) {
  const detail::DeviceRegistry* registry = detail::device_registry;
  return !device.is_external() || (registry != nullptr && registry->has(device));
}

void synchronize() {
  if (const detail::DeviceRegistry* registry = detail::device_registry) registry->synchronize();
}

detail::OnDevice::OnDevice(Device device)
    : device_(thread_state.device, device.is_meta() ? kCPU : device),
      key_(device.is_meta() || thread_state.included.has(Key::Capture) ? Key::Meta : Key::Device) {
  require(is_available(device), "no backend is registered for the device \"{}\"", device);
}

Device detail::device_of(const Call& call) {
  if (call.op->has(kView) && call.form != Form::Fresh) return storage_device(call.operands.back());
  if (call.op->has(kRandom)) return kCPU;
  if (thread_state.included.has(Key::Device)) {
    return call.writes() ? storage_device(*call.written()[0]) : thread_state.device;
  }
  for (const Tensor& operand : call.operands) {
    if (storage_device(operand).is_external()) return storage_device(operand);
  }
  return call.form == Form::Out ? storage_device(*call.out) : kCPU;
}

}  // namespace limpid
