// Branches and loops that capture as one node; see docs/control-flow.md.
//
// In every mode, eager included, a body runs once as C++, on stand-ins, and its graph is what runs
// for each iteration. So it cannot read elements, and its C++ side effects (a counter in a lambda)
// happen once. Its writes to tensors happen as in the plain loop or `if`. Results are fresh.
//
// Wherever a tensor can stand, so can a vector, tuple or struct of them.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/leaves.h>

namespace limpid {
namespace detail {

using Tensors = std::vector<Tensor>;

Tensors cond_flat(const Tensor& pred, FunctionRef<Leaves()> if_true, FunctionRef<Leaves()> if_false,
                  const Leaves& operands);
Tensors while_loop_flat(FunctionRef<Tensor(Operands)> test, FunctionRef<Leaves(Operands)> body,
                        const Leaves& carried);
/// The body takes the carried tensors, then the rows. The result is likewise all in one list.
Tensors scan_flat(std::string_view op, FunctionRef<std::pair<Leaves, Leaves>(Operands)> body,
                  const Leaves& carried, const Leaves& xs, const Leaves& operands);

/// `value` with these tensors in the place of its own.
template <class T>
T refilled(T value, Operands tensors) {
  const Tensor* next = tensors.data();
  replace_tensors(value, [&] { return *next++; });
  return value;
}

/// What the function returns, with an empty tuple for nothing.
template <class Function, class... Args>
auto value_of_call(Function& function, Args&... arguments) {
  if constexpr (std::is_void_v<std::invoke_result_t<Function&, Args&...>>) {
    function(arguments...);
    return std::tuple<>();
  } else {
    return function(arguments...);
  }
}

/// Returns nothing for an empty tuple.
template <class T>
auto unless_empty(T value) {
  if constexpr (!std::is_same_v<T, std::tuple<>>) return value;
}

}  // namespace detail

/// `pred ? if_true(operands...) : if_false(operands...)`, for a `pred` with one element.
template <class IfTrue, class IfFalse, class... Args>
auto cond(const Tensor& pred, IfTrue&& if_true, IfFalse&& if_false, Args... operands) {
  using namespace detail;
  std::optional<decltype(value_of_call(if_true, operands...))> form;
  const Tensors results = cond_flat(
      pred,
      [&] {
        std::tuple own(operands...);
        return leaves_of(form.emplace(
            std::apply([&](auto&... each) { return value_of_call(if_true, each...); }, own)));
      },
      [&] { return leaves_of(value_of_call(if_false, operands...)); }, leaves_of(operands...));
  return unless_empty(refilled(std::move(*form), results));
}

/// `while (test(carried...)) carried... = body(carried...)`. Returns the last values: a tuple, or
/// the one value if there is one.
template <class Test, class Body, class... Carried>
auto while_loop(Test&& test, Body&& body, const Carried&... carried) {
  using namespace detail;
  const std::tuple<Carried...> initial(carried...);
  const auto call = [&](auto& function, Operands tensors) {
    auto values = refilled(initial, tensors);
    return std::apply([&](auto&... each) { return value_of_call(function, each...); }, values);
  };
  const auto advance = [&](Operands tensors) {
    const auto next = call(body, tensors);
    const Leaves alone = leaves_of(std::tie(next)), several = leaves_of(next);
    return sizeof...(Carried) == 1 && several.structure() != leaves_of(initial).structure()
               ? alone
               : several;
  };
  auto last = refilled(
      initial, while_loop_flat([&](Operands tensors) -> Tensor { return call(test, tensors); },
                               advance, leaves_of(initial)));
  if constexpr (sizeof...(Carried) == 1) {
    return std::get<0>(std::move(last));
  } else {
    return unless_empty(std::move(last));
  }
}

/// `for (x : rows of xs) { [carry, y] = body(carry, x); }` Returns the last carry and the stacked
/// `y`s.
template <class Body, class Carry = std::vector<Tensor>, class Rows = std::vector<Tensor>>
auto scan(Body&& body, const Carry& init, const Rows& xs) {
  using namespace detail;
  const Leaves carried = leaves_of(init);
  const std::size_t count = carried.tensors.size();
  const auto step = [&](Operands tensors) {
    Carry carry = refilled(init, tensors);
    Rows row = refilled(xs, tensors.subspan(count));
    auto [next, y] = body(carry, row);
    return std::pair(leaves_of(next), std::move(y));
  };
  std::optional<decltype(step({}).second)> form;
  const Tensors results =
      scan_flat("scan",
                [&](Operands tensors) {
                  auto [next, y] = step(tensors);
                  return std::pair(std::move(next), leaves_of(form.emplace(std::move(y))));
                },
                carried, leaves_of(xs), {});
  return std::pair(refilled(init, results),
                   refilled(std::move(*form), Operands(results).subspan(count)));
}

/// Stacks `body(x, args...)` for each row `x` of `xs`.
template <class Body, class Rows = std::vector<Tensor>, class... Args>
auto map(Body&& body, const Rows& xs, Args... args) {
  using namespace detail;
  std::optional<decltype(value_of_call(body, std::declval<Rows&>(), args...))> form;
  const Tensors results = scan_flat(
      "map",
      [&](Operands tensors) {
        Rows row = refilled(xs, tensors);
        return std::pair(Leaves(), leaves_of(form.emplace(value_of_call(body, row, args...))));
      },
      {}, leaves_of(xs), leaves_of(args...));
  return unless_empty(refilled(std::move(*form), results));
}

}  // namespace limpid
