#include "ops/composite.h"

#include <limpid/dispatch/registry.h>
#include <limpid/ops/copies.h>
#include "core/check.h"

namespace limpid {

const Tensor& assign_out(const Tensor& out, const Tensor& result) {
  return call_out(out, ops::Clone{}, result);
}

namespace detail {

void add_composite(std::string_view schema, std::size_t parameters,
                   std::function<Results(std::span<const Argument>)> function) {
  auto op = std::make_unique<Operator>(schema, 0);
  require(parameters == op->schema.parameters.size(),
          "\"{}\" does not have the {} arguments of its function", schema, parameters);
  op->composite = [function = std::move(function)](std::span<const Argument> arguments,
                                                   const Tensor* out) {
    Results results = function(arguments);
    if (out != nullptr) results[0] = assign_out(*out, results[0]);
    return results;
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
