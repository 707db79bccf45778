// Where a tensor's elements are: on the CPU, nowhere (Meta), or on a registered device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace limpid {

/// A type of device and, where there are several of that type, an index. No index counts as 0.
class Device {
 public:
  static const Device CPU, Meta, CUDA, MPS;

  constexpr Device() = default;
  /// "cpu", "meta", "cuda:1", or a name that `register_device` was given.
  Device(const std::string& name);
  template <std::size_t N>
  Device(const char (&name)[N]) : Device(std::string(name)) {}
  Device(Device type, int index);

  /// The device without its index.
  constexpr Device type() const { return Device(type_); }
  constexpr int index() const { return index_; }
  constexpr bool has_index() const { return index_ >= 0; }
  constexpr bool is_cpu() const { return type_ == Type::CPU; }
  constexpr bool is_meta() const { return type_ == Type::Meta; }
  constexpr bool is_cuda() const { return type_ == Type::CUDA; }
  constexpr bool is_mps() const { return type_ == Type::MPS; }
  /// Whether it is neither the CPU nor Meta, and so needs a backend from `register_device`.
  constexpr bool is_external() const { return type_ > Type::Meta; }
  std::string str() const;

  friend constexpr bool operator==(Device a, Device b) {
    return a.type_ == b.type_ && (a.index_ == b.index_ || (a.index_ <= 0 && b.index_ <= 0));
  }

  /// As the constructor, but makes an unknown name known. For `register_device`.
  static Device intern(std::string_view name);

 private:
  /// Registered names follow these.
  enum class Type : std::uint8_t { CPU, Meta, CUDA, MPS };

  constexpr explicit Device(Type type) : type_(type) {}
  static Device parse(std::string_view name, bool may_be_new);

  Type type_ = Type::CPU;
  std::int8_t index_ = -1;
};

inline constexpr Device Device::CPU(Type::CPU), Device::Meta(Type::Meta), Device::CUDA(Type::CUDA),
    Device::MPS(Type::MPS);
/// A Meta tensor has a geometry and a dtype but no elements. "cuda" and "mps" are only names until
/// a backend is registered under them.
inline constexpr Device kCPU = Device::CPU, kMeta = Device::Meta, kCUDA = Device::CUDA,
                        kMPS = Device::MPS;
using DeviceType = Device;

std::ostream& operator<<(std::ostream& stream, Device device);

/// Whether tensors can be put on the device.
bool is_available(Device device);

/// Runs what lazy devices have recorded, and throws if that fails.
void synchronize();

}  // namespace limpid
