// Reads JSON that nobody vouches for. Internal to the library.
//
// No tree is built, so a reader holds only what it chooses to keep, and can refuse a file at the
// first value that is out of place.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/core/scalar.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace limpid::detail {

inline constexpr std::size_t kMaxJsonDepth = 128;

struct JsonValue {
  /// A Count is an integer from 0 to 2^63 - 1.
  enum Kind : std::uint8_t { Object, Array, String, Count, Null, Other };

  /// The keys that lead here from the root; an empty one for each array on the way.
  std::span<const std::string> path;
  Kind kind;
  std::string_view text;
  std::int64_t count;
  /// The value of any number or bool.
  Scalar number;
};

/// Visits each value in order, a container before its contents. Throws Error if `json` is not JSON.
void walk_json(std::string_view json, FunctionRef<void(const JsonValue&)> visit);

}  // namespace limpid::detail
