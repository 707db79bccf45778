// Whether Leaves can flatten a type. `compile` accepts any function and learns only at run time
// whether it is frozen, so it must test the types rather than fail to compile.
#pragma once

#include <limpid/graph/leaves.h>

namespace limpid::detail {

template <class Derived>
struct AnyBase {
  template <class Base>
  requires std::is_base_of_v<Base, Derived> &&(!std::is_same_v<Base, Derived>)operator Base() const;
};

/// An aggregate that `with_fields` supports.
template <class T>
concept PlainStruct = std::is_aggregate_v<T> && !std::is_union_v<T> && requires {
  T{};
}
&&!requires { T{AnyBase<T>()}; }
&&!requires { T{{}, {}, {}, {}, {}, {}, {}, {}, {}}; };

/// The depth limit stops the recursion for a type that contains itself.
template <class T, int kDepth = 0>
constexpr bool is_capturable();

template <int kDepth>
struct AllCapturable {
  template <class... Parts>
  auto operator()(Parts&...) const {
    return std::bool_constant<(is_capturable<Parts, kDepth + 1>() && ...)>();
  }
};

// NOLINTBEGIN(bugprone-branch-clone): in an instance, the discarded branches all look alike.
template <class T, int kDepth>
constexpr bool is_capturable() {
  using Bare = std::remove_const_t<T>;
  if constexpr (std::is_same_v<T, Tensor> || PlainValue<Bare> ||
                std::is_same_v<Bare, std::vector<bool>> || kDepth == 8) {
    return true;
  } else if constexpr (!std::is_copy_constructible_v<T> || refers_outside<T>) {
    return false;
  } else if constexpr (is_optional<Bare>) {
    return is_capturable<std::remove_reference_t<decltype(*std::declval<T&>())>, kDepth + 1>();
  } else if constexpr (Iterable<T>) {
    using Item = std::remove_reference_t<decltype(*std::declval<T&>().begin())>;
    return is_capturable<Item, kDepth + 1>();
  } else if constexpr (TupleLike<Bare>) {
    return decltype(std::apply(AllCapturable<kDepth>(), std::declval<T&>()))::value;
  } else if constexpr (PlainStruct<Bare>) {
    return decltype(with_fields(std::declval<T&>(), AllCapturable<kDepth>()))::value;
  } else {
    return false;
  }
}
// NOLINTEND(bugprone-branch-clone)

template <class T>
concept Capturable = is_capturable<T>();

}  // namespace limpid::detail
