// Turns a function into a program: traces it, and partitions off any backward pass.
#include "core/check.h"
#include "graph/capture/program_tracer.h"
#include "graph/passes/optional_gradients.h"

namespace limpid {

using detail::Plan;
using detail::Program;

namespace {

void take_partition(Program& program, const JointGraph& joint, Partition halves) {
  const Plan& plan = program.plan;
  const std::size_t saved = halves.forward.outputs().size() - joint.forward_outputs;
  require(halves.forward.inputs().size() == joint.forward_inputs &&
              halves.backward.inputs().size() == saved + plan.tangents.size() &&
              halves.backward.outputs().size() == plan.targets.size(),
          "expected the partitioner to keep the joint graph's inputs and outputs");
  Signature& backward = program.backward_signature;
  for (std::size_t i = 0; i < saved; ++i) {
    program.signature.outputs.push_back({OutputKind::Saved, text("saved{}", i)});
    backward.inputs.push_back({InputKind::Saved, text("saved{}", i)});
  }
  for (std::size_t i = 0; i < plan.tangents.size(); ++i) {
    backward.inputs.push_back({InputKind::Tangent, text("tangent{}", i)});
  }
  for (const auto& [tensor, is_new_leaf] : plan.targets) {
    backward.outputs.push_back({OutputKind::Gradient, is_new_leaf ? "" : plan.slots[tensor].name});
  }
  program.graph = std::move(halves.forward);
  program.backward = std::move(halves.backward);
}

}  // namespace

LabelGuard::LabelGuard(std::string_view name) : active_(detail::Tracer::current() != nullptr) {
  if (!active_) return;
  outer_ = detail::current_label;
  detail::current_label = std::make_shared<const std::string>(outer_ ? text("{}/{}", *outer_, name)
                                                                     : std::string(name));
}

LabelGuard::~LabelGuard() {
  if (active_) detail::current_label = std::move(outer_);
}

Program detail::capture(const FlatFunction& function, const Leaves& arguments,
                        const ExportOptions& options) {
  if (!options.partitioner) throw Error("capture", "expected a partitioner, got an empty function");
  JointGraph joint;
  EscapeCheck escapes;
  Program program = [&] {
    ProgramTracer tracer(options, escapes);
    const std::vector<Tensor> stand_ins =
        with_op_name("capture", [&] { return tracer.begin(arguments); });
    const std::vector<Tensor> returned = function(stand_ins);
    return with_op_name("capture", [&] { return tracer.finish(returned, joint); });
  }();
  escapes.require_none("capture");
  if (!program.plan.tangents.empty()) {
    run_pass("merge_common_subexpressions", merge_common_subexpressions, joint.graph);
    with_op_name("capture", [&] { take_partition(program, joint, options.partitioner(joint)); });
  }
  run_pass("check_required_gradients", check_required_gradients, program.graph);
  return program;
}

}  // namespace limpid
