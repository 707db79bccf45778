#include <common/devices.h>

#include <limpid/backends/onnxruntime.h>

#include <stdexcept>

#include "reference_device.h"

namespace examples {

limpid::Device open_device(const std::string& name) {
  if (name == "cpu") return limpid::kCPU;
  if (name == "reference") return reference::device();
  const std::size_t colon = name.find(':');
  if (name.substr(0, colon) != "onnxruntime") {
    throw std::runtime_error("expected " + std::string(kDevicesHelp) + " as the device, got " +
                             name);
  }
#ifdef LIMPID_HAS_ONNXRUNTIME
  return limpid::onnxruntime::register_device(
      {.provider = colon < name.size() ? name.substr(colon + 1) : "CPU"});
#else
  throw std::runtime_error("this build has no ONNX Runtime; set LIMPID_ONNXRUNTIME, or use ./dev");
#endif
}

}  // namespace examples
