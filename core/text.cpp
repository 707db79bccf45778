// Formats the small value types for messages and streams.
#include "core/check.h"
#include "core/comma_list.h"

#include <ostream>

namespace limpid {

std::string to_string(const Dims& dims) {
  return "[" + comma_list(dims, [](int64_t item) { return std::to_string(item); }) + "]";
}

std::string to_string(const Scalar& scalar) {
  if (scalar.dtype() == kBool) return scalar.to<bool>() ? "True" : "False";
  if (!scalar.is_floating()) return std::to_string(scalar.to<int64_t>());
  const std::string shortest = text("{}", scalar.to<double>());
  return shortest.find_first_not_of("-0123456789") == std::string::npos ? shortest + ".0"
                                                                        : shortest;
}

std::string to_string(const Spec& spec) { return text("{}{}", spec.dtype, spec.sizes); }

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  return stream << to_string(dims);
}

std::ostream& operator<<(std::ostream& stream, const Scalar& scalar) {
  return stream << to_string(scalar);
}

}  // namespace limpid
