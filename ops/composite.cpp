#include "ops/composite.h"

#include <limpid/dispatch/registry.h>
#include <limpid/ops/copies.h>
#include "core/check.h"

#include <algorithm>

namespace limpid {

const Tensor& assign_out(const Tensor& out, const Tensor& result) {
  return call_out(out, ops::Clone{}, result);
}

const Tensor& update(std::string_view op, const Tensor& self, bool is_tracked,
                     detail::FunctionRef<Tensor(const Tensor&)> result) {
  return with_op_name(op, [&]() -> const Tensor& {
    const Tensor values = result(is_tracked && GradMode::is_enabled() ? self.clone() : self);
    require(can_cast(values.dtype(), self.dtype()), "cannot write a {} result to a tensor of {}",
            values.dtype(), self.dtype());
    require(values.sizes() == self.sizes(),
            "cannot write a result of sizes {} to a tensor of sizes {}", values.sizes(),
            self.sizes());
    return self.copy_(values);
  });
}

namespace detail {
namespace {

bool is_tracked(const Argument& argument) {
  const Tensor* tensor = std::get_if<Tensor>(&argument.value());
  return tensor != nullptr && tensor->requires_grad();
}

}  // namespace

void add_composite(std::string_view schema, std::size_t parameters,
                   std::function<Results(std::span<const Argument>)> function) {
  auto op = std::make_unique<Operator>(schema, 0);
  require(parameters == op->schema.parameters.size(),
          "\"{}\" does not have the {} arguments of its function", schema, parameters);
  op->composite = [function = std::move(function), own = op.get()](
                      std::span<const Argument> arguments, Form form,
                      const Tensor& out) -> Results {
    if (form == own->plain_form) return function(arguments);
    if (form == Form::Out) return {assign_out(out, function(arguments)[0])};
    return {update(own->name(form), arguments[0].to<Tensor>(),
                   std::ranges::any_of(arguments, is_tracked), [&](const Tensor& old) {
                     Arguments given(arguments.begin(), arguments.end());
                     given[0] = old;
                     return function(given)[0];
                   })};
  };
  add_operator(std::move(op));
}

Results as_results(const Tensor& result) { return {result}; }

Results as_results(const std::vector<Tensor>& results) {
  Results all;
  all.append(results);
  return all;
}

}  // namespace detail
}  // namespace limpid
