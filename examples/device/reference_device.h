// A device that runs only the primitives, on memory that the host cannot read. It is written to be
// read, not to be fast. docs/devices.md explains it.
#pragma once

#include <limpid/dispatch/device.h>

namespace reference {

class Backend : public limpid::DeviceBackend {
 public:
  limpid::Tensor upload(std::span<const std::byte> elements, const limpid::Spec& spec) override;
  void download(const limpid::Tensor& value, std::span<std::byte> elements) override;
  limpid::Results run(const limpid::Call& call, std::span<const limpid::Spec> results) override;
};

/// The device "reference", which the first call registers.
limpid::Device device();

}  // namespace reference
