// The devices that an example's --device may name.
#pragma once

#include <limpid/core/device.h>

#include <string>

namespace examples {

inline constexpr const char* kDevicesHelp = "cpu, reference, onnxruntime or onnxruntime:PROVIDER";

/// Registers the device if it needs that. Call it once.
limpid::Device open_device(const std::string& name);

}  // namespace examples
