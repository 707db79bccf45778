#include "graph/program/program.h"

#include "graph/program/backward_node.h"
#include "graph/sizes/family.h"

namespace limpid::detail {

Runner interpret(const Graph& graph, const Plan* /*forward*/) {
  return [&graph](Operands inputs, Results& outputs) {
    for (Tensor& output : graph.run({inputs.begin(), inputs.end()})) {
      outputs.push_back(std::move(output));
    }
  };
}

std::vector<Plan::Index> spare_outputs(const Plan& plan) {
  std::vector<bool> is_read(plan.first_saved);
  for (const Plan::WriteBack& each : plan.write_backs) is_read[each.output] = true;
  for (const Plan::NewStorage& each : plan.new_storages) is_read[each.output] = true;
  std::vector<Plan::Index> spare;
  for (Plan::Index output = 0; output < plan.first_saved; ++output) {
    if (!is_read[output]) spare.push_back(output);
  }
  return spare;
}

RunnableProgram::RunnableProgram(Program program, const RunnerFactory& factory)
    : program_(std::move(program)),
      run_(factory(program_.graph, &program_.plan)),
      spare_outputs_(detail::spare_outputs(program_.plan)) {
  if (!program_.plan.tangents.empty())
    backward_ = std::make_shared<BackwardPass>(program_, factory);
  if (program_.family) specializations_ = std::make_shared<Specializations>(program_);
}

Explanation RunnableProgram::explain() const {
  throw Error("explain", "expected a compiled program; compile it again");
}

std::shared_ptr<const RunnableProgram> RunnableProgram::with_program(Program program) const {
  return std::make_shared<RunnableProgram>(std::move(program));
}

}  // namespace limpid::detail
