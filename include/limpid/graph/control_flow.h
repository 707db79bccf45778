// Branches and loops that an export can capture; see docs/control-flow.md.
//
// Outside an export or a frozen function each is the plain `if` or loop. Inside one it becomes one
// node of the graph. Either way the results are fresh and contiguous.
//
// A vector, tuple or struct of tensors is accepted wherever a tensor is.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/graph/leaves.h>

namespace limpid {
namespace detail {

using Tensors = std::vector<Tensor>;

/// Takes the carried tensors and one row of each of `xs`, and gives the next carry and a result.
using ScanBody = FunctionRef<std::pair<Leaves, Leaves>(Operands carried, Operands rows)>;
struct ScanResults {
  Tensors carried, stacked;
};

Tensors cond_flat(const Tensor& pred, FunctionRef<Leaves()> if_true, FunctionRef<Leaves()> if_false,
                  const Leaves& operands);
Tensors while_loop_flat(FunctionRef<Tensor(Operands)> test, FunctionRef<Leaves(Operands)> body,
                        const Leaves& carried);
/// `stacks` is false if the body returns no `y`, so it need not be traced for the sizes of one.
ScanResults scan_flat(std::string_view op, ScanBody body, const Leaves& carried, const Leaves& xs,
                      const Leaves& operands, bool stacks);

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

/// The same on a tuple's elements.
template <class Function, class Tuple>
auto value_of_apply(Function& function, Tuple arguments) {
  return std::apply([&](auto&... each) { return value_of_call(function, each...); }, arguments);
}

/// Returns nothing for an empty tuple.
template <class T>
auto unless_empty(T value) {
  if constexpr (!std::is_same_v<T, std::tuple<>>) return value;
}

template <class Body, class Carry, class Rows>
auto scan_rows(std::string_view op, Body& body, const Carry& init, const Rows& xs,
               const Leaves& operands) {
  using Result = std::decay_t<decltype(body(std::declval<Carry&>(), std::declval<Rows&>()).second)>;
  constexpr bool kStacks = !std::is_same_v<Result, std::tuple<>>;
  TreeSpec<Carry> carry;
  TreeSpec<Rows> row;
  TreeSpec<Result> result;
  if constexpr (!kStacks) result.flatten(Result());
  const Leaves all_rows = row.flatten(xs);
  const auto step = [&](Operands carried, Operands rows) {
    Carry current = carry.unflatten(carried);
    Rows x = row.unflatten(rows);
    auto [next, y] = body(current, x);
    return std::pair(carry.flatten(std::move(next)), result.flatten(std::move(y)));
  };
  const ScanResults results = scan_flat(op, step, carry.flatten(init), all_rows, operands, kStacks);
  if (all_rows.tensors[0].size(0) == 0) carry.flatten(init);
  return std::pair(carry.unflatten(results.carried), result.unflatten(results.stacked));
}

}  // namespace detail

/// `pred ? if_true(operands...) : if_false(operands...)`, for a `pred` with one element.
template <class IfTrue, class IfFalse, class... Args>
auto cond(const Tensor& pred, IfTrue&& if_true, IfFalse&& if_false, Args... operands) {
  using namespace detail;
  const std::tuple<Args...> arguments(operands...);
  TreeSpec<decltype(value_of_apply(if_true, arguments))> result;
  const Tensors results = cond_flat(
      pred, [&] { return result.flatten(value_of_apply(if_true, arguments)); },
      [&] { return result.flatten(value_of_apply(if_false, arguments)); }, leaves_of(operands...));
  return unless_empty(result.unflatten(results));
}

/// `while (test(carried...)) carried... = body(carried...)`. Returns the last values: a tuple, or
/// the one value if there is one.
template <class Test, class Body, class... Carried>
auto while_loop(Test&& test, Body&& body, const Carried&... carried) {
  using namespace detail;
  TreeSpec<std::tuple<Carried...>> state;
  const Tensors results = while_loop_flat(
      [&](Operands tensors) -> Tensor { return value_of_apply(test, state.unflatten(tensors)); },
      [&](Operands tensors) {
        return state.flatten(value_of_apply(body, state.unflatten(tensors)));
      },
      state.flatten(std::tuple<Carried...>(carried...)));
  if constexpr (sizeof...(Carried) == 1) {
    return std::get<0>(state.unflatten(results));
  } else {
    return unless_empty(state.unflatten(results));
  }
}

/// `for (x : rows of xs) { [carry, y] = body(carry, x); }` Returns the last carry and the stacked
/// `y`s.
template <class Body, class Carry = std::vector<Tensor>, class Rows = std::vector<Tensor>>
auto scan(Body&& body, const Carry& init, const Rows& xs) {
  const auto step = [&](Carry& carry, Rows& x) {
    auto [next, y] = body(carry, x);
    return std::pair(std::move(next), std::move(y));
  };
  return detail::scan_rows("scan", step, init, xs, {});
}

/// Stacks `body(x, args...)` for each row `x` of `xs`.
template <class Body, class Rows = std::vector<Tensor>, class... Args>
auto map(Body&& body, const Rows& xs, Args... args) {
  using namespace detail;
  const auto step = [&](std::tuple<>& none, Rows& x) {
    return std::pair(none, value_of_call(body, x, args...));
  };
  return unless_empty(scan_rows("map", step, std::tuple<>(), xs, leaves_of(args...)).second);
}

}  // namespace limpid
