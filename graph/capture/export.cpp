#include <limpid/graph/export.h>

#include "core/check.h"
#include "graph/program/program.h"

namespace limpid {

using detail::Program;

namespace {

void require_same_slots(const Graph& before, const Graph& after) {
  const auto alike = [](const ir::Value* a, const ir::Value* b) {
    if (a == nullptr || b == nullptr) return a == b;
    return a->spec().dtype == b->spec().dtype && a->spec().sizes == b->spec().sizes;
  };
  require(std::ranges::equal(before.inputs(), after.inputs(), alike) &&
              std::ranges::equal(before.outputs(), after.outputs(), alike),
          "expected the pass to leave the number, sizes and dtypes of the inputs and outputs");
}

}  // namespace

ExportedProgram detail::export_flat(const Exportable& function, const ExportOptions& options) {
  std::string structure;
  Program program = capture([&](Operands tensors) { return function.run(tensors, {}, structure); },
                            function.arguments({}), options);
  run_pass(
      "group_grad_modes", [&](Graph& graph) { group_grad_modes(graph, program.plan.grad_enabled); },
      program.graph);
  if (options.keep_input_mutations) keep_input_mutations(program);
  return ExportedProgram(std::move(program));
}

ExportedProgram::ExportedProgram(Program program)
    : runnable_(std::make_shared<detail::RunnableProgram>(std::move(program))) {}

const Program& ExportedProgram::program() const { return runnable_->program(); }
const Graph& ExportedProgram::graph() const { return program().graph; }
const Signature& ExportedProgram::signature() const { return program().signature; }
bool ExportedProgram::has_backward() const { return !program().plan.tangents.empty(); }
const Graph& ExportedProgram::backward_graph() const { return program().backward; }
const Signature& ExportedProgram::backward_signature() const {
  return program().backward_signature;
}
bool ExportedProgram::grad_enabled() const { return program().plan.grad_enabled; }

NamedTensors ExportedProgram::state() const {
  NamedTensors tensors;
  for (const Program::Held& held : program().held) tensors.emplace(held.name, held.tensor);
  return tensors;
}

void ExportedProgram::transform(const Pass& pass) {
  Program changed = program();
  for (Graph* graph : {&changed.graph, &changed.backward}) {
    if (graph == &changed.backward && !has_backward()) break;
    run_pass("transform", pass, *graph);
    graph->verify();
  }
  with_op_name("transform", [&] {
    require_same_slots(graph(), changed.graph);
    require_same_slots(backward_graph(), changed.backward);
    detail::verify(changed);
  });
  runnable_ = runnable_->with_program(std::move(changed));
}

std::vector<Tensor> ExportedProgram::operator()(const std::vector<Tensor>& inputs,
                                                const Dims& /*integers*/) const {
  Results results;
  call(program().plan.structure, inputs, results);
  return {results.begin(), results.end()};
}

void ExportedProgram::call(std::string_view structure, Operands tensors, Results& results) const {
  detail::Frame frame;
  std::string why;
  if (structure != program().plan.structure) {
    why = text("expected arguments of the form ( {}), got ( {})", program().plan.structure,
               structure);
  } else if (detail::bind(program(), tensors, frame, &why)) {
    return runnable_->call(frame, results);
  }
  throw Error("ExportedProgram",
              why + "; call it as it was captured, or export the function again");
}

}  // namespace limpid
