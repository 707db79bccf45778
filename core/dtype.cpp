#include <limpid/core/dtype.h>

#include <ostream>

namespace limpid {

std::string_view name(DType dtype) {
  constexpr std::string_view kNames[]{"bool",    "uint8",    "int32",   "int64",
                                      "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<int>(dtype)];
}

std::optional<DType> dtype_named(std::string_view text) {
  for (const DType dtype : kAllDTypes) {
    if (name(dtype) == text) return dtype;
  }
  return std::nullopt;
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name(dtype); }

}  // namespace limpid
