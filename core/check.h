// Formatting and throwing of errors. Internal to the library.
//
// A message leaves out the operator's name, which the dispatcher adds:
//   require(self.dim() <= 2, "expected at most 2 dimensions, got sizes {}", self.sizes());
#pragma once

#include <limpid/core/device.h>
#include <limpid/core/error.h>
#include <limpid/core/geometry.h>
#include <limpid/core/scalar.h>

#include <fmt/core.h>

#include <string>

namespace limpid {

std::string to_string(const Dims& dims);      ///< [2, 3]
std::string to_string(const Scalar& scalar);  ///< True, 1 or 1.0
std::string to_string(const Spec& spec);      ///< float32[2, 3]
inline std::string to_string(Device device) { return device.str(); }
inline std::string_view to_string(DType dtype) { return name(dtype); }

namespace detail {

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_same_v<T, Dims> || std::is_same_v<T, Scalar> || std::is_same_v<T, Spec> ||
                std::is_same_v<T, DType> || std::is_same_v<T, Device>) {
    return to_string(value);
  } else {
    return (value);
  }
}

}  // namespace detail

/// fmt's formatting, which here also takes Dims, Scalar, Spec, DType and Device.
template <class... Args>
std::string text(std::string_view format, const Args&... args) {
  return [&](const auto&... items) {
    return fmt::vformat(format, fmt::make_format_args(items...));
  }(detail::printable(args)...);
}

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const char* format, const Args&... args) {
  throw Error(text(format, args...));
}

template <class... Args>
[[gnu::always_inline]] inline void require(bool holds, const char* format, const Args&... args) {
  if (!holds) [[unlikely]] {
    fail(format, args...);
  }
}

/// Wraps a negative dimension index, and checks its range. As in PyTorch, a 0-dim tensor accepts 0
/// and -1.
inline int64_t wrap_dim(int64_t dim, int64_t rank) {
  const int64_t count = rank > 0 ? rank : 1;
  require(dim >= -count && dim < count, "expected a dimension from {} to {}, got {}", -count,
          count - 1, dim);
  return dim < 0 ? dim + count : dim;
}

inline int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size overflows: {} times {}", a, b);
  return product;
}

inline int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size overflows: {} plus {}", a, b);
  return sum;
}

}  // namespace limpid
