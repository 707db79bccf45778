#include "dispatch/declare.h"

#include "core/check.h"
#include "dispatch/forms.h"

#include <algorithm>

namespace limpid::detail {
namespace {

bool view_fast_path(const Call& call, Tensor& result) {
  if (call.form != Form::View || (call.on_values && call.op->fits != nullptr)) return false;
  result = make_view(call);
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
  const auto is_tensor_list = [](const Schema::Parameter& each) {
    return each.is_tensor && each.is_list;
  };
  require(std::ranges::count_if(op->schema.parameters, is_tensor_list) <= 1,
          "expected at most one list of tensors in \"{}\"", schema);
  if (op->has(kView)) op->fast_path = view_fast_path;
  return op;
}

Arguments collect(std::initializer_list<Argument> arguments) { return arguments; }

}  // namespace limpid::detail
