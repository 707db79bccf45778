// Devices, and the options of the factory functions.
#pragma once

#include <limpid/core/dtype.h>

namespace limpid {

/// `kCPU` or `kMeta`. A Meta tensor has a geometry and a dtype but no elements.
class Device {
 public:
  enum class Type : std::uint8_t { CPU, Meta };

  constexpr explicit Device(Type type) : type_(type) {}
  constexpr bool is_cpu() const { return type_ == Type::CPU; }
  constexpr bool is_meta() const { return type_ == Type::Meta; }
  constexpr bool operator==(const Device&) const = default;

 private:
  Type type_;
};
inline constexpr Device kCPU(Device::Type::CPU), kMeta(Device::Type::Meta);

/// "cpu" or "meta".
std::ostream& operator<<(std::ostream& stream, Device device);

/// The order in which dimensions lie in memory. Channels-last has dimension 1 innermost, and is for
/// tensors of 4 dimensions, or with `3d` of 5. `Preserve` keeps an operand's order.
enum class MemoryFormat : std::uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// Made from a dtype or a device, or built up: `dtype(kFloat64).requires_grad(true)`.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype_(dtype) {}
  TensorOptions(std::optional<DType> dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}

  TensorOptions dtype(DType dtype) const { return with(&TensorOptions::dtype_, dtype); }
  TensorOptions device(Device device) const { return with(&TensorOptions::device_, device); }
  TensorOptions requires_grad(bool on) const { return with(&TensorOptions::requires_grad_, on); }

  DType dtype() const { return dtype_.value_or(kFloat32); }
  std::optional<DType> dtype_opt() const { return dtype_; }
  Device device() const { return device_; }
  bool requires_grad() const { return requires_grad_; }

 private:
  template <class Field, class Value>
  TensorOptions with(Field field, Value value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  std::optional<DType> dtype_;
  Device device_ = kCPU;
  bool requires_grad_ = false;
};

inline TensorOptions dtype(DType dtype) { return dtype; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

}  // namespace limpid
