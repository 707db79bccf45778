#include <limpid/dispatch/call.h>
#include "core/comma_list.h"

#include <algorithm>

namespace limpid {

detail::SmallVector<const Tensor*, 4> Call::written() const {
  detail::SmallVector<const Tensor*, 4> tensors;
  if (form == Form::Out) tensors.push_back(out);
  if (form != Form::InPlace) return tensors;
  if (!op->writes_operands) tensors.push_back(operands.data());
  for (std::size_t i = 0; op->writes_operands && i < operands.size(); ++i) {
    if (operands[i].defined() && op->schema.parameter_of(i, operands.size()).is_written) {
      tensors.push_back(&operands[i]);
    }
  }
  return tensors;
}

Arguments Call::arguments() const {
  const std::vector<Schema::Parameter>& parameters = op->schema.parameters;
  const auto listed =
      std::ssize(operands) + 1 - std::ranges::count_if(parameters, &Schema::Parameter::is_tensor);
  const Arguments plain = op->encode(attributes);
  Arguments all;
  auto attribute = plain.begin();
  auto operand = operands.begin();
  for (const Schema::Parameter& parameter : parameters) {
    if (!parameter.is_tensor) {
      all.push_back(*attribute++);
    } else if (parameter.is_list) {
      all.emplace_back(std::vector<Tensor>(operand, operand + listed));
      operand += listed;
    } else {
      all.emplace_back(*operand++);
    }
  }
  if (form == Form::Out) all.emplace_back(*out);
  return all;
}

std::string Call::str() const {
  return name() + "(" + comma_list(arguments(), &Argument::str) + ")";
}

}  // namespace limpid
