#include <limpid/graph/export.h>

#include "core/check.h"
#include "graph/sizes/family.h"

#include <algorithm>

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

Program transformed(const Program& program, const Pass& pass) {
  Program changed = program;
  for (Graph* graph : {&changed.graph, &changed.backward}) {
    if (graph == &changed.backward && program.plan.tangents.empty()) break;
    run_pass("transform", pass, *graph);
    graph->verify();
  }
  with_op_name("transform", [&] {
    require_same_slots(program.graph, changed.graph);
    require_same_slots(program.backward, changed.backward);
    detail::verify(changed);
  });
  return changed;
}

[[noreturn]] void refuse_call(const std::string& why) {
  throw Error("ExportedProgram",
              why + "; call it as it was captured, or export the function again");
}

void run(const detail::RunnableProgram& runnable, Operands tensors, const Dims& integers,
         Results& results) {
  const Program& program = runnable.program();
  if (program.family) {
    const Dims point = with_op_name("ExportedProgram", [&] {
      return program.family->point_of(program.plan, tensors, integers);
    });
    if (const auto sized =
            runnable.specializations().call_or_get(runnable, point, tensors, results))
      run(*sized, tensors, {}, results);
    return;
  }
  if (!integers.empty()) refuse_call(text("expected no integers, got {}", integers));
  detail::Frame frame;
  if (std::string why; !detail::bind(program, tensors, frame, &why)) refuse_call(why);
  runnable.call(frame, results);
}

}  // namespace

ExportedProgram detail::export_flat(const Exportable& function, const ExportOptions& options) {
  const auto capture_one = [&](const FlatFunction& flat, const Leaves& arguments) {
    Program program = capture(flat, arguments, options);
    run_pass(
        "group_grad_modes",
        [&](Graph& graph) { group_grad_modes(graph, program.plan.grad_enabled); }, program.graph);
    if (options.keep_input_mutations) keep_input_mutations(program);
    return program;
  };
  const auto has_sizes = [](const auto& input) { return !input.second.empty(); };
  if (std::ranges::any_of(options.dynamic_sizes, has_sizes) || !options.dynamic_integers.empty()) {
    return ExportedProgram(capture_with_dynamic_sizes(function, options, capture_one));
  }
  std::string form;
  return ExportedProgram(capture_one(
      [&](Operands tensors) { return function.run(tensors, {}, form); }, function.arguments({})));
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

std::vector<DynamicSize> ExportedProgram::dynamic_sizes() const {
  return program().family ? program().family->sizes : std::vector<DynamicSize>();
}

ExportedProgram ExportedProgram::specialize(const std::map<std::string, int64_t>& sizes) const {
  return with_op_name("specialize", [&] {
    const detail::SizeFamily none, &family = program().family ? *program().family : none;
    const Dims point = family.point_of(sizes);
    ExportedProgram one = *this;
    if (program().family) one.runnable_ = runnable_->specializations().get(*runnable_, point);
    return one;
  });
}

std::string ExportedProgram::str() const { return detail::to_text(program()); }

void ExportedProgram::transform(const Pass& pass) {
  std::mutex one_at_a_time;  // The pass need not be thread-safe.
  const auto at = [&](const Dims& point) {
    const Program one = detail::specialize(program(), point);
    const std::lock_guard lock(one_at_a_time);
    return transformed(one, pass);
  };
  runnable_ = runnable_->with_program(
      program().family
          ? with_op_name("transform", [&] { return generalize(*program().family, at); })
          : transformed(program(), pass));
}

std::vector<Tensor> ExportedProgram::operator()(const std::vector<Tensor>& inputs,
                                                const Dims& integers) const {
  Results results;
  run(*runnable_, inputs, integers, results);
  return {results.begin(), results.end()};
}

void ExportedProgram::call(std::string_view structure, Operands tensors, Results& results) const {
  const std::string& wanted = program().plan.structure;
  if (structure == wanted) return run(*runnable_, tensors, {}, results);
  const std::optional<Dims> integers =
      program().family ? detail::match_structure(wanted, structure) : std::nullopt;
  if (!integers)
    refuse_call(text("expected arguments of the form ( {}), got ( {})", wanted, structure));
  run(*runnable_, tensors, *integers, results);
}

}  // namespace limpid
