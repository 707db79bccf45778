// Flattens a function's arguments and results into tensors and a structure, like a pytree, so that
// capture can handle any signature.
//
// Tensors may be nested to any depth in optionals, containers, maps, tuples and structs of up to
// eight fields. The plain values are numbers, enums, strings and Scalars.
#pragma once

#include <limpid/dispatch/fields.h>
#include <limpid/dispatch/operator.h>

#include <memory>
#include <string>
#include <tuple>

namespace limpid::detail {

class Leaves {
 public:
  /// In order, including undefined ones.
  SmallVector<Tensor, 8> tensors;
  /// Everything but the tensors, as text such as `[2 T T ] 0.5`. Equal text means equal structure.
  std::string_view structure() const { return {text_.data(), text_.size()}; }

  void add(const Tensor& tensor) {
    tensors.emplace_back(tensor);
    add_word('T');
  }
  void add(const Scalar& number);
  void add(std::string_view string);
  void open(std::size_t count);
  void close() { add_word(']'); }

 private:
  void add_word(char letter) {
    text_.emplace_back(letter);
    text_.emplace_back(' ');
  }
  void add_count(std::size_t count);

  SmallVector<char, 64> text_;
};

template <class T>
concept TupleLike = requires {
  std::tuple_size<T>::value;
};
template <class T>
concept Iterable = requires(T& items) {
  items.begin() != items.end();
};
template <class T>
concept PlainValue = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Scalar> ||
    std::is_same_v<T, std::nullopt_t> || std::is_convertible_v<const T&, std::string_view>;

/// Calls `visit` on each part of a value that is neither a tensor nor plain.
template <class T, class Visit>
void for_each_part(T& value, const Visit& visit) {
  using Bare = std::remove_const_t<T>;
  const auto visit_all = [&](auto&... parts) { (visit(parts), ...); };
  if constexpr (is_optional<Bare>) {
    if (value) visit(*value);
  } else if constexpr (Iterable<T>) {
    for (auto&& item : value) visit(item);
  } else if constexpr (TupleLike<Bare>) {
    std::apply(visit_all, value);
  } else {
    static_assert(std::is_aggregate_v<Bare>,
                  "expected tensors, plain values, or containers and structs of them; let the "
                  "function close over anything else");
    with_fields(value, visit_all);
  }
}

template <class T>
void collect_leaves(const T& value, Leaves& leaves) {
  if constexpr (std::is_same_v<T, Tensor>) {
    leaves.add(value);
  } else if constexpr (std::is_enum_v<T>) {
    leaves.add(Scalar(static_cast<int64_t>(value)));
  } else if constexpr (std::is_same_v<T, const char*> || std::is_same_v<T, char*>) {
    value != nullptr ? leaves.add(std::string_view(value)) : leaves.add(Scalar(0));
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    leaves.add(std::string_view(value));
  } else if constexpr (std::is_same_v<T, std::nullopt_t>) {
    collect_leaves(std::optional<bool>(), leaves);
  } else if constexpr (PlainValue<T>) {
    leaves.add(Scalar(value));
  } else {
    std::size_t count = 0;
    for_each_part(value, [&](const auto&) { ++count; });
    leaves.open(count);
    for_each_part(value, [&](const auto& part) { collect_leaves(part, leaves); });
    leaves.close();
  }
}

template <class... Ts>
Leaves leaves_of(const Ts&... values) {
  Leaves leaves;
  (collect_leaves(values, leaves), ...);
  return leaves;
}

/// Whether assigning to a part of a T would change someone else's variable.
template <class T>
inline constexpr bool refers_outside = false;
template <class T, std::size_t N>
inline constexpr bool refers_outside<std::span<T, N>> = !PlainValue<std::remove_const_t<T>>;
template <class... Ts>
inline constexpr bool refers_outside<std::tuple<Ts...>> = (std::is_reference_v<Ts> || ...);
template <class A, class B>
inline constexpr bool refers_outside<std::pair<A, B>> = refers_outside<std::tuple<A, B>>;

/// Replaces each tensor with `next()`, in order.
template <class T, class Next>
void replace_tensors(T& value, const Next& next) {
  if constexpr (std::is_same_v<T, Tensor>) {
    // Avoids an assignment, which a capture would blame on the user's function and undo.
    Tensor tensor = next();
    std::destroy_at(&value);
    std::construct_at(&value, std::move(tensor));
  } else if constexpr (!PlainValue<std::remove_const_t<T>> && !std::is_convertible_v<T, bool>) {
    static_assert(!std::is_same_v<T, const Tensor> && !refers_outside<T>,
                  "expected tensors by value, got one that is const, in a span or in a std::tie; "
                  "use std::vector or std::tuple");
    for_each_part(value, [&](auto& part) { replace_tensors(part, next); });
  }
}

/// Throws unless `given` has the structure of `expected`, or of its one element.
void require_structure(const Leaves& expected, const Leaves& given);

/// A value of type T with its tensors removed.
template <class T>
class TreeSpec {
 public:
  /// Stores the value's structure, and returns its leaves. A value that is not convertible to T,
  /// such as a vector for a tuple, must match the structure that is already stored.
  template <class Given>
  Leaves flatten(Given given) {
    if constexpr (std::is_convertible_v<Given, T>) {
      Leaves leaves = leaves_of(empty_.emplace(std::move(given)));
      replace_tensors(*empty_, [] { return Tensor(); });
      return leaves;
    } else {
      if constexpr (std::is_default_constructible_v<T>) {
        if (!empty_) empty_.emplace();
      }
      const Leaves leaves = leaves_of(given);
      require_structure(leaves_of(empty_.value()), leaves);
      return leaves_of(unflatten(leaves.tensors));
    }
  }

  T unflatten(Operands tensors) const {
    T value = *empty_;
    const Tensor* next = tensors.data();
    replace_tensors(value, [&] { return *next++; });
    return value;
  }

 private:
  std::optional<T> empty_;
};

/// A function from the flattened tensors of the arguments to those of the result.
using FlatFunction = std::function<std::vector<Tensor>(Operands)>;

/// Throws if a function has changed its arguments other than through their tensors.
void require_same_leaves(const Leaves& before, const Leaves& after);

struct ResultFormBase {
  /// The result's structure; see Leaves.
  std::string structure;
};

/// A function's return value with its tensors removed.
template <class Result>
struct ResultForm : ResultFormBase {
  std::optional<Result> result;

  /// Calls the function on copies of the arguments with `tensors` substituted, and stores the
  /// structure of its result.
  template <class Function, class... Args>
  std::vector<Tensor> take(Function& function, Operands tensors, std::tuple<Args...> arguments) {
    const Tensor* next = tensors.data();
    replace_tensors(arguments, [&] { return *next++; });
    const Leaves before = leaves_of(arguments);
    result.emplace(std::apply(function, arguments));
    require_same_leaves(before, leaves_of(arguments));
    const Leaves leaves = leaves_of(*result);
    structure = leaves.structure();
    replace_tensors(*result, [] { return Tensor(); });
    return {leaves.tensors.begin(), leaves.tensors.end()};
  }

  /// Rebuilds the result, moving from `tensors`.
  Result fill(Results& tensors) const {
    Result filled = *result;
    Tensor* next = tensors.data();
    replace_tensors(filled, [&] { return std::move(*next++); });
    return filled;
  }
};

template <>
struct ResultForm<void> : ResultFormBase {
  template <class Function, class... Args>
  std::vector<Tensor> take(Function& function, Operands tensors, std::tuple<Args...> arguments) {
    const auto returning = [&](Args&... each) { return function(each...), 0; };
    return ResultForm<int>().take(returning, tensors, std::move(arguments));
  }
  void fill(Results& /*tensors*/) const {}
};

/// The function's return type, decayed.
template <class Function, class... Args>
using ResultOf = std::decay_t<std::invoke_result_t<Function&, std::decay_t<Args>&...>>;

}  // namespace limpid::detail
