// Composites: functions that only call other operators, so that no key ever sees them.
#pragma once

#include <limpid/core/function_ref.h>
#include <limpid/dispatch/operator.h>

namespace limpid {

using Tensors = std::vector<Tensor>;
using TensorPair = std::tuple<Tensor, Tensor>;

namespace detail {

void add_composite(std::string_view schema, std::size_t parameters,
                   std::function<Results(std::span<const Argument>)> function);

Results as_results(const Tensor& result);
Results as_results(const Tensors& results);
template <class... Each>
Results as_results(const std::tuple<Each...>& results) {
  return std::apply([](const auto&... each) { return Results{each...}; }, results);
}

}  // namespace detail

/// The out= form of a composite: writes `result` to `out`, resizing it if need be.
const Tensor& assign_out(const Tensor& out, const Tensor& result);

/// The in-place form of a composite: writes `result(self)` to `self`, and names `op` in any Error.
/// If an operand `is_tracked` by autograd, `result` gets a copy, which it is free to save.
const Tensor& update(std::string_view op, const Tensor& self, bool is_tracked,
                     detail::FunctionRef<Tensor(const Tensor&)> result);

/// Short names of types, for picking an overload: `declare_composite<Tensor, In, Number>(...)`.
namespace signature {
using In = const Tensor&;
using Number = const Scalar&;
using List = const Dims&;
using Options = const TensorOptions&;
}  // namespace signature

/// Makes a function that only calls other operators callable by name. Its parameters are the
/// schema's, and the `inplace` and `out` forms come for free.
template <class Result, class... Parameters>
void declare_composite(std::string_view schema, Result (*function)(Parameters...)) {
  detail::add_composite(schema, sizeof...(Parameters), [function](std::span<const Argument> given) {
    const auto spread = [&]<std::size_t... I>(std::index_sequence<I...>) {
      return detail::as_results(function(given[I].template to<std::decay_t<Parameters>>()...));
    };
    return spread(std::index_sequence_for<Parameters...>());
  });
}

}  // namespace limpid
