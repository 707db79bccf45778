// The options of the factory functions.
#pragma once

#include <limpid/core/device.h>
#include <limpid/core/dtype.h>

namespace limpid {

/// The order in which dimensions lie in memory. Channels-last has dimension 1 innermost, and is for
/// tensors of 4 dimensions, or with `3d` of 5. `Preserve` keeps an operand's order.
enum class MemoryFormat : std::uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// Every tensor is strided.
enum class Layout : std::uint8_t { Strided };
inline constexpr Layout kStrided = Layout::Strided;

/// Made from a dtype or a device, or built up: `dtype(kFloat64).requires_grad(true)`.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype_(dtype) {}
  TensorOptions(std::optional<DType> dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}

  TensorOptions dtype(DType dtype) const { return with(&TensorOptions::dtype_, dtype); }
  TensorOptions device(Device device) const { return with(&TensorOptions::device_, device); }
  TensorOptions device(Device type, int index) const { return device(Device(type, index)); }
  TensorOptions requires_grad(bool on) const { return with(&TensorOptions::requires_grad_, on); }
  template <class T>
  TensorOptions dtype() const {
    return dtype(dtype_of<T>);
  }
  /// These two change nothing.
  TensorOptions layout(Layout) const { return *this; }
  TensorOptions pinned_memory(bool) const { return *this; }

  Layout layout() const { return kStrided; }
  DType dtype() const { return dtype_.value_or(kFloat32); }
  std::optional<DType> dtype_opt() const { return dtype_; }
  Device device() const { return device_.value_or(kCPU); }
  std::optional<Device> device_opt() const { return device_; }
  bool requires_grad() const { return requires_grad_; }

 private:
  template <class Field, class Value>
  TensorOptions with(Field field, Value value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  std::optional<DType> dtype_;
  std::optional<Device> device_;
  bool requires_grad_ = false;
};

inline TensorOptions dtype(DType dtype) { return dtype; }
template <class T>
TensorOptions dtype() {
  return dtype_of<T>;
}
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

}  // namespace limpid
