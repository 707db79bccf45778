// Reflection over the fields of an aggregate.
#pragma once

#include <type_traits>

namespace limpid::detail {

/// Calls `body` with all the fields, which are counted by how many initialisers the struct takes.
template <class Struct, class Body>
auto with_fields(Struct& value, const Body& body) {
  using T = std::remove_const_t<Struct>;
  if constexpr (std::is_empty_v<T>) {
    return body();
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g, h] = value;
    return body(a, b, c, d, e, f, g, h);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f, g] = value;
    return body(a, b, c, d, e, f, g);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e, f] = value;
    return body(a, b, c, d, e, f);
  } else if constexpr (requires { T{{}, {}, {}, {}, {}}; }) {
    auto& [a, b, c, d, e] = value;
    return body(a, b, c, d, e);
  } else if constexpr (requires { T{{}, {}, {}, {}}; }) {
    auto& [a, b, c, d] = value;
    return body(a, b, c, d);
  } else if constexpr (requires { T{{}, {}, {}}; }) {
    auto& [a, b, c] = value;
    return body(a, b, c);
  } else if constexpr (requires { T{{}, {}}; }) {
    auto& [a, b] = value;
    return body(a, b);
  } else {
    auto& [a] = value;
    return body(a);
  }
}

}  // namespace limpid::detail
