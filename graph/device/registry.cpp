// The registered devices, and the Device key, which sends each call to the stream of one of them.
#include "graph/device/registry.h"

#include <limpid/ops/indexing.h>
#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "dispatch/placement.h"
#include "graph/device/stream.h"

#include <algorithm>
#include <mutex>

namespace limpid {
namespace devices {
namespace {

using detail::Access;
using detail::storage_device;
using detail::thread_state;

struct Registered {
  Stream stream;
  Registered* next;
};
constinit std::atomic<Registered*> newest{nullptr};

Stream* find(Device device) {
  Registered* each = newest;
  while (each != nullptr && each->stream.device() != device) each = each->next;
  return each != nullptr ? &each->stream : nullptr;
}

Tensor read(const Tensor& tensor) {
  return contents_of(tensor.impl()->storage()).stream.read(tensor);
}

Results handle(const Call& given) {
  Call call = given;
  if (call.op->has(kView) && !detail::copies_view(call)) return detail::apply_view(call);
  const Device device = detail::device_of(call);
  require_one_device(call, device);

  Results operands;
  for (const Tensor& operand : call.operands) {
    const Device own = storage_device(operand);
    operands.push_back(own.is_external() && own != device ? read(operand) : operand);
    if (operand.defined() && device.is_external())
      detail::await_recorded(operand.impl()->storage(), Access::Read);
  }
  call.operands = operands;
  const detail::Setting<KeySet> plain(thread_state.included, thread_state.included - Key::Device);
  return device.is_cpu() ? redispatch(call) : find(device)->call(call);
}

constexpr detail::DeviceRegistry kRegistry{
    .has = [](Device device) { return find(device) != nullptr; },
    .synchronize =
        [] {
          with_op_name("synchronize", [] {
            for (Registered* each = newest; each != nullptr; each = each->next)
              each->stream.synchronize();
          });
        }};

}  // namespace

void require_one_device(const Call& call, Device device) {
  require(!call.op->has(kRandom) || storage_device(call.operands[0]).is_cpu(),
          "expected the generator's state on the CPU, where numbers are drawn");
  if (thread_state.included.has(Key::Device) || call.op->has(kRandom | kHigherOrder)) return;
  const std::size_t last_index = call.op->is<ops::Index>()      ? call.operands.size() - 1
                                 : call.op->is<ops::IndexPut>() ? call.operands.size() - 2
                                                                : 0;
  std::size_t position = 0;
  recording::for_each_tensor(call, [&](const Tensor& tensor, Access access) {
    const bool is_index = position > 0 && position <= last_index;
    ++position;
    if (!tensor.defined()) return;
    const Device own = storage_device(tensor);
    require(own == device ||
                (own.is_cpu() && access == Access::Read && (is_index || tensor.dim() == 0)),
            "expected tensors on one device, got some on \"{}\" and some on \"{}\"; move them with "
            "to(device)",
            device, own);
  });
}

}  // namespace devices

Device register_device(std::string_view name, std::shared_ptr<DeviceBackend> backend,
                       const DeviceOptions& options) {
  return with_op_name("register_device", [&] {
    require(backend != nullptr, "expected a backend, got null");
    require(options.max_programs > 0, "expected max_programs to be at least 1");
    static constinit detail::Mutex mutex;
    const std::lock_guard lock(mutex);
    require(backend->device_.is_cpu(), "this backend is already registered as \"{}\"",
            backend->device_);
    const Device device = Device::intern(name);
    require(!is_available(device), "there is a device \"{}\" already", device);
    backend->device_ = device;
    if (detail::device_registry == nullptr) {
      const auto synchronize = [](detail::Storage& storage, detail::Access) {
        devices::contents_of(storage).stream.synchronize();
      };
      detail::set_handler(Key::Device, {devices::handle, devices::read, synchronize});
    }
    devices::newest = new devices::Registered{{std::move(backend), options}, devices::newest};
    detail::device_registry = &devices::kRegistry;
    return device;
  });
}

DeviceStats device_stats(Device device) {
  devices::Stream* stream = devices::find(device);
  if (stream == nullptr)
    throw Error("device_stats", text("expected a registered device, got \"{}\"", device));
  return stream->stats();
}

}  // namespace limpid
