#include "dispatch/declare.h"

#include "core/check.h"

#include <algorithm>

namespace limpid::detail {
namespace {

bool make_view(const Call& call, Tensor& result) {
  if (call.form != Form::View || (call.on_values && call.op->fits != nullptr)) return false;
  result =
      Tensor(make_ref<TensorImpl>(*call.operands.back().impl(), call.op->view, call.attributes));
  return true;
}

}  // namespace

std::unique_ptr<Operator> make_operator(std::string_view schema, Traits traits,
                                        std::size_t attributes) {
  auto op = std::make_unique<Operator>(schema, traits);
  const std::size_t wanted =
      std::ranges::count(op->schema.parameters, false, &Schema::Parameter::is_tensor);
  require(attributes == wanted,
          "\"{}\" has {} arguments besides tensors, but its struct has {} fields", schema, wanted,
          attributes);
  if (op->has(kView) && !op->has(kAddressesStorage)) op->short_cut = make_view;
  return op;
}

void add_composite(std::string_view schema, std::size_t parameters,
                   std::function<Results(std::span<const Argument>)> function) {
  auto op = std::make_unique<Operator>(schema, 0);
  require(parameters == op->schema.parameters.size(),
          "\"{}\" does not have the {} arguments of its function", schema, parameters);
  op->composite = std::move(function);
  add_operator(std::move(op));
}

Arguments collect(std::initializer_list<Argument> arguments) { return arguments; }

Results as_results(const Tensor& result) { return {result}; }

Results as_results(const std::vector<Tensor>& results) {
  Results all;
  all.append(results);
  return all;
}

Results as_results(const std::tuple<Tensor, Tensor>& results) {
  return {std::get<0>(results), std::get<1>(results)};
}

}  // namespace limpid::detail
