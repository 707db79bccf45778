// What the Device key asks of a call. Internal to the library.
#pragma once

#include <limpid/dispatch/call.h>

namespace limpid::devices {

/// Throws if the call, which runs on `device`, mixes devices and is no transfer. As in PyTorch, a
/// 0-dim CPU tensor, or indices on the CPU, may go with tensors on a device.
void require_one_device(const Call& call, Device device);

}  // namespace limpid::devices
