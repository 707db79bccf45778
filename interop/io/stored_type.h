// The element types that files have, and the dtype that each is read into. Internal to the library.
#pragma once

#include <limpid/core/dtype.h>

#include <cstddef>
#include <span>
#include <string_view>

namespace limpid::detail {

struct StoredType {
  enum Kind : std::uint8_t {
    Native,      ///< Just as `dtype`.
    Complex,     ///< Two of `dtype`: the real part, then the imaginary one.
    Unsigned,    ///< Read into a signed integer.
    SmallFloat,  ///< Of 8 bits or fewer, read into bfloat16. The low bits of a byte come first.
  };

  std::string_view safetensors_name;
  /// Empty where NumPy has no such type, or limpid does not read it from NumPy.
  std::string_view numpy_code;
  Kind kind;
  int bits;
  DType dtype;
  /// For a SmallFloat, the bits of the bfloat16 that a code stands for.
  std::uint16_t (*decode)(unsigned code) = nullptr;
};

const StoredType& stored_type_of(DType dtype);
/// Null if no type has that `safetensors_name`, or that `numpy_code`.
const StoredType* find_stored_type(std::string_view StoredType::*field, std::string_view name);

/// `elements` has room for a tensor of `type.dtype`, and starts with its stored bytes. Converts
/// them in place. False if a value does not fit, which only a uint64 can do.
bool widen(const StoredType& type, std::span<std::byte> elements);

/// The reverse, into zeroed bytes. False unless `type` holds every value exactly.
bool narrow(const StoredType& type, std::span<const std::byte> elements,
            std::span<std::byte> stored);

}  // namespace limpid::detail
