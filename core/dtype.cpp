#include <limpid/core/dtype.h>

#include <ostream>

namespace limpid {

std::string_view name(DType dtype) { return detail::info(dtype).name; }

std::optional<DType> dtype_named(std::string_view text) {
  for (const DType dtype : kAllDTypes) {
    if (name(dtype) == text) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name(dtype); }

}  // namespace limpid
