#include "graph/device/stages.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/views.h>
#include "core/check.h"
#include "core/log.h"
#include "dispatch/forms.h"
#include "graph/passes/extract.h"

#include <algorithm>

namespace limpid::devices {
namespace {

Results metas_of(ir::Values values) {
  Results metas;
  for (const ir::Value* value : values) {
    metas.push_back(value ? detail::make_meta({value->spec().sizes, value->spec().dtype})
                          : Tensor());
  }
  return metas;
}

// Nothing writes a value on a device, so it can stand for its own copy.
void share_copies(Graph& graph) {
  for (ir::Node* node : graph.nodes()) {
    const bool copies = node->as<ops::Clone>() || node->as<ops::Alias>() || node->as<ops::Detach>();
    if (copies && node->result()->spec().dtype == node->operand(0)->spec().dtype) {
      graph.replace_uses(node->result(), node->operand(0));
      graph.erase(node);
    } else if (node->form() == Form::View) {
      graph.set_call(node, node->bound(), Form::Fresh);
    }
  }
}

bool computes_nothing(const ir::Node& node) {
  return std::ranges::all_of(node.results(), [](auto* each) { return each->spec().numel() == 0; });
}

void require_fallback(const Port& port, const Call& call) {
  require(port.options.cpu_fallback,
          "the device \"{}\" cannot run {}, and does not fall back to the CPU; move the operands "
          "with cpu()",
          port.device(), call.str());
}

}  // namespace

void fall_back(Port& port, const Call& call) {
  require_fallback(port, call);
  ++port.stats.fallbacks;
  if (logs::enabled(logs::Topic::Fallback)) {
    logs::print(logs::Topic::Fallback, text("{} leaves {} to the CPU", port.device(), call.str()));
  }
}

Stages::Stages(Port& port, Graph graph, std::span<const std::optional<std::size_t>> replaced)
    : port_(port), graph_(std::move(graph)), is_replaced_(graph_.inputs().size()) {
  run_pass("share_copies", share_copies, graph_);
  run_pass("remove_dead_code", remove_dead_code, graph_);
  run_pass(
      "decompose",
      [&](Graph& each) { decompose(each, [&](const Call& call) { return supports(call); }); },
      graph_);
  if (port.options.lazy)
    run_pass("merge_common_subexpressions", merge_common_subexpressions, graph_);
  run_pass("remove_dead_code", remove_dead_code, graph_);

  for (const ir::Value* constant : graph_.constants()) constants_.push_back(constant->constant());
  for (const std::optional<std::size_t>& input : replaced) {
    if (input) is_replaced_[*input] = true;
  }
  for (const ir::Node* node : graph_.nodes()) {
    const Results operands = metas_of(node->operands());
    const bool on_device = supports(node->call(operands));
    if (!on_device && !computes_nothing(*node)) require_fallback(port, node->call(operands));
    if (stages_.empty() || stages_.back().on_device != on_device) {
      stages_.push_back({.on_device = on_device});
    }
    stages_.back().nodes.push_back(node);
  }
  connect();
  for (Stage& stage : stages_) compile(stage, replaced);
}

bool Stages::supports(const Call& call) const {
  if (call.op->has(kHigherOrder | kRandom)) return false;
  Specs specs;
  if (call.op->has(kView)) {
    specs.push_back(detail::view_copy_spec(call));
  } else {
    detail::infer(call, specs);
  }
  for (const Tensor& operand : call.operands) {
    if (operand.defined()) specs.push_back(operand.spec());
  }
  bool supported = false;
  port_.attempt("say what it supports", [&] {
    supported =
        std::ranges::all_of(specs, [&](const Spec& each) { return port_.can_hold(each); }) &&
        port_.backend().supports(call);
  });
  return supported;
}

// Finds each stage's inputs and outputs, from the last stage to the first.
void Stages::connect() {
  ir::Marks is_read_later(graph_.id_limit());
  for (const ir::Value* output : graph_.outputs()) is_read_later[output->id()] = true;
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) {
    ir::Marks is_known(graph_.id_limit());
    for (const ir::Node* node : stage->nodes) {
      for (ir::Value* operand : node->operands()) {
        if (operand == nullptr || is_known[operand->id()]) continue;
        is_known[operand->id()] = true;
        stage->inputs.push_back(operand);
        stage->is_last_use.push_back(!is_read_later[operand->id()]);
      }
      for (ir::Value* result : node->results()) {
        is_known[result->id()] = true;
        // A check of values is an output too, so that no compiler drops it.
        if (is_read_later[result->id()] || (result->uses().empty() && node->has_effect()))
          stage->outputs.push_back(result);
      }
    }
    for (const ir::Value* input : stage->inputs) is_read_later[input->id()] = true;
  }
}

void Stages::compile(Stage& stage, std::span<const std::optional<std::size_t>> replaced) {
  stage.graph =
      ir::extract(graph_, stage.inputs, stage.outputs, metas_of(stage.inputs), stage.nodes);
  if (!stage.on_device) return;
  Signature& signature = stage.signature;
  std::vector<std::optional<std::size_t>> position(graph_.id_limit()), replaces(graph_.id_limit());
  for (const ir::Value* input : stage.inputs) {
    const bool is_state = input->is_input() && is_replaced_[input->index()];
    position[input->id()] = signature.inputs.size();
    signature.inputs.push_back({is_state                      ? InputKind::Buffer
                                : input->constant().defined() ? InputKind::Constant
                                                              : InputKind::User,
                                text("input{}", signature.inputs.size())});
  }
  for (std::size_t i = 0; i < replaced.size(); ++i) {
    if (replaced[i])
      replaces[graph_.outputs()[i]->id()] = position[graph_.inputs()[*replaced[i]]->id()];
  }
  for (const ir::Value* output : stage.outputs) {
    const std::optional<std::size_t> input = replaces[output->id()];
    signature.outputs.push_back(
        input ? Signature::Output{OutputKind::StateMutation, signature.inputs[*input].name, input}
              : Signature::Output{OutputKind::User, text("output{}", signature.outputs.size())});
  }
  port_.attempt("compile", [&] {
    stage.program = port_.backend().compile(stage.graph, signature);
    require(static_cast<bool>(stage.program), "expected a program, got an empty function");
  });
  ++port_.stats.compilations;
}

std::vector<Tensor> Stages::run_on_device(const Stage& stage, std::vector<Tensor>& values) const {
  std::vector<Tensor> inputs, outputs;
  for (std::size_t i = 0; const ir::Value* input : stage.inputs) {
    const Tensor& value =
        inputs.emplace_back(values[input->id()] = port_.uploaded(values[input->id()]));
    // If a later stage failed, it would find a replaced input gone.
    const bool is_ours =
        input->producer() != nullptr ||
        (input->is_input() && is_replaced_[input->index()] && &stage == &stages_.back());
    handle_of(value)->is_donated = stage.is_last_use[i++] && is_ours;
  }
  port_.attempt("run", [&] {
    outputs = stage.program(inputs);
    require(outputs.size() == stage.outputs.size(), "expected {} outputs, got {}",
            stage.outputs.size(), outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      require_value(port_.backend(), outputs[i], stage.outputs[i]->spec());
      outputs[i] = port_.shared(outputs[i]);
    }
  });
  ++port_.stats.runs;
  return outputs;
}

std::vector<Tensor> Stages::run_on_cpu(const Stage& stage,
                                       const std::vector<Tensor>& values) const {
  for (const ir::Node* node : stage.nodes) {
    if (!computes_nothing(*node)) fall_back(port_, node->call(metas_of(node->operands())));
  }
  std::vector<Tensor> inputs;
  inputs.reserve(stage.inputs.size());
  for (const ir::Value* input : stage.inputs)
    inputs.push_back(port_.downloaded(values[input->id()]));
  std::vector<Tensor> outputs = stage.graph.run(std::move(inputs));
  for (Tensor& output : outputs) output = output.contiguous();
  return outputs;
}

std::vector<Tensor> Stages::run(std::span<Tensor> inputs) const {
  std::vector<Tensor> values(graph_.id_limit());
  for (const ir::Value* input : graph_.inputs()) values[input->id()] = inputs[input->index()];
  for (std::size_t i = 0; i < constants_.size(); ++i)
    values[graph_.constants()[i]->id()] = constants_[i];

  for (const Stage& stage : stages_) {
    std::vector<Tensor> outputs =
        stage.on_device ? run_on_device(stage, values) : run_on_cpu(stage, values);
    for (std::size_t i = 0; i < outputs.size(); ++i)
      values[stage.outputs[i]->id()] = std::move(outputs[i]);
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      if (stage.is_last_use[i] && stage.inputs[i]->producer() != nullptr)
        values[stage.inputs[i]->id()] = Tensor();
    }
  }

  for (const ir::Value* input : graph_.inputs()) inputs[input->index()] = values[input->id()];
  for (std::size_t i = 0; i < constants_.size(); ++i)
    constants_[i] = values[graph_.constants()[i]->id()];
  std::vector<Tensor> outputs;
  outputs.reserve(graph_.outputs().size());
  for (const ir::Value* output : graph_.outputs())
    outputs.push_back(port_.shared(values[output->id()]));
  return outputs;
}

}  // namespace limpid::devices
