#include "phrase.h"

namespace limpid::fuzz {

Script Program::script() const {
  return [this](Trial& trial) {
    Machine machine(trial);
    machine.variables.resize(variable_count);
    machine.run(steps);
  };
}

Tensors Machine::evaluate(const Step& step) {
  static const Tensor kAbsent;
  Tensors all;
  all.reserve(step.operands.size());
  for (const Variable operand : step.operands) all.push_back(variables[operand]);
  const auto operand = [&](std::size_t i) -> const Tensor& {
    return i < all.size() ? all[i] : kAbsent;
  };
  const auto function = [&](std::size_t i) -> Function {
    if (i >= step.bodies.size()) return nullptr;
    return [this, &body = step.bodies[i]](const Tensors& in) { return call(body, in); };
  };
  return step.expression->run(
      {trial, all, operand(0), operand(1), operand(2), operand(3), operand(4),
       [&] { run(step.bodies[0].steps); }, function(0), function(1), wrapped},
      step.numbers);
}

void Machine::run(const Step& step) {
  const Tensors results = evaluate(step);
  for (std::size_t i = 0; i < step.results.size(); ++i) {
    variables[step.results[i]] = i < results.size() ? results[i] : Tensor();
  }
}

void Machine::run(const std::vector<Step>& steps) {
  for (const Step& step : steps) run(step);
}

Tensors Machine::call(const Body& function, const Tensors& arguments) {
  struct Locals {
    ~Locals() { machine.forget(function); }
    Machine& machine;
    const Body& function;
  };
  const Locals locals{*this, function};
  for (std::size_t i = 0; i < std::min(function.parameters.size(), arguments.size()); ++i) {
    variables[function.parameters[i]] = arguments[i];
  }
  run(function.steps);
  Tensors results;
  for (const Variable result : function.results) results.push_back(variables[result]);
  return results;
}

void Machine::forget(const Body& body) {
  for (const Variable parameter : body.parameters) variables[parameter] = Tensor();
  for (const Step& step : body.steps) {
    for (const Variable result : step.results) variables[result] = Tensor();
    for (const Body& inner : step.bodies) forget(inner);
  }
}

}  // namespace limpid::fuzz
