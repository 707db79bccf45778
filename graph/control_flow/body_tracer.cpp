#include "graph/control_flow/body_tracer.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/functions.h>
#include "autograd/history.h"
#include "autograd/reachability.h"
#include "core/check.h"
#include "graph/passes/effects.h"
#include "graph/passes/extract.h"
#include "graph/passes/optional_gradients.h"

namespace limpid::detail {
namespace {

using autograd::Edge;
using Kind = Port::Kind;

// The positions of the targets that the history leads to.
std::vector<std::size_t> sources_of(
    const Edge& edge, const std::unordered_map<const autograd::Node*, std::size_t>& targets,
    std::size_t count) {
  if (!edge) return {};
  const auto positions = marks_behind({&edge, 1}, count, [&](const autograd::Node& node) {
    const auto found = targets.find(&node);
    return found != targets.end() ? std::vector{static_cast<std::int32_t>(found->second)}
                                  : std::vector<std::int32_t>();
  });
  return {positions[0].begin(), positions[0].end()};
}

// A subgraph's results are copied anyway.
void remove_clones(Graph& graph) {
  for (ir::Node* node : graph.nodes()) {
    if (node->as<ops::Clone>() != nullptr) graph.replace_uses(node->result(), node->operand(0));
  }
  remove_dead_code(graph);
}

}  // namespace

std::string describe(const Tensor& tensor, Operands operands, const Tracer* around) {
  const std::string name = around != nullptr ? around->name_of(tensor) : "";
  if (!name.empty()) return name;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].is_same(tensor)) return text("operand {} ({})", i, tensor.spec());
  }
  return text("the closed-over {}", tensor.spec());
}

BodyTracer::BodyTracer(std::string_view op, Repeats repeats, Operands operands,
                       EscapeCheck& escapes)
    : Tracer(thread_state.reapply_views, escapes),
      op_(op),
      repeats_(repeats),
      operands_(operands.begin(), operands.end()),
      differentiates_(GradMode::is_enabled()) {
  // A traced loop saves more than a plain one, since more tensors are assumed to need gradients. It
  // saves copies, so that a later write cannot invalidate them.
  autograd::before_saving = [this](const Tensor& tensor) {
    if (const Inside* inside = port_on(lift(tensor)))
      const_cast<Inside*>(inside)->port.saved = true;
    return repeats_ == Repeats::Never ? tensor : tensor.clone();
  };
  autograd::pass_observer = [this](auto /*behind*/, auto targets) {
    for (const Inside& inside : ports_) {
      if (!inside.history || std::ranges::count(targets, inside.history.node.get()) == 0) continue;
      require(inside.port.kind == Kind::Row || autograd::hooks_of(inside.port.outside).empty(),
              "in {}, cannot take the gradient of {}, which has a hook; take that of a view", op_,
              name_of(inside.stand_in));
    }
  };
}

BodyTracer::~BodyTracer() {
  for (const Inside& inside : ports_) autograd::accumulator_of(inside.stand_in).fetch = nullptr;
}

Tensor BodyTracer::add_port(Kind kind, const Tensor& outside, const Spec& spec) {
  const std::size_t position = ports_.size();
  const Tensor stand_in = wrap(spec, inputs_.emplace_back(graph().add_input(spec)));
  Inside& inside = ports_.emplace_back(Inside{{kind, outside}, stand_in});
  layouts().add_input(stand_in);
  ports_by_storage_.emplace(&stand_in.impl()->storage(), position);
  const bool may_gain = differentiates_ && repeats_ != Repeats::Never && kind != Kind::Row;
  if (is_floating(spec.dtype) && (may_gain || autograd::needs_gradient(outside))) {
    give_history(stand_in);
    inside.history = autograd::history(stand_in);
  }
  autograd::accumulator_of(stand_in).fetch = [this, &inside] {
    const bool has_own = inside.port.kind == Kind::Outer;
    return inside.gradient.emplace(has_own ? lift(autograd::gradient_of(inside.port.outside))
                                           : Tensor());
  };
  return stand_in;
}

Tensor BodyTracer::add_carried(const Tensor& initial) {
  return add_port(Kind::Carried, initial, {initial.sizes(), initial.dtype()});
}

// A view, whose geometry the body may change as it likes.
Tensor BodyTracer::add_row(const Tensor& rows) {
  const AutoGradMode as_select(differentiates_);
  return add_port(Kind::Row, rows,
                  {{rows.sizes().slice(1), rows.spec().strides.slice(1)}, rows.dtype()})
      .alias();
}

Tensor BodyTracer::adopt(const Tensor& outside) {
  return add_port(Kind::Outer, outside,
                  {{outside.sizes(), outside.spec().strides}, outside.dtype()});
}

const BodyTracer::Inside* BodyTracer::port_on(const Tensor& tensor) const {
  const auto found = ports_by_storage_.find(&tensor.impl()->storage());
  return found != ports_by_storage_.end() ? &ports_[found->second] : nullptr;
}

std::string BodyTracer::name_of(const Tensor& tensor) const {
  const Inside* inside = port_on(tensor);
  if (inside == nullptr || !inside->port.outside.defined()) return "";
  return (inside->port.kind == Kind::Row ? "a row of " : "") +
         describe(inside->port.outside, operands_, parent());
}

void BodyTracer::note_addressed(const Tensor& tensor) {
  const Inside* inside = port_on(tensor);
  if (inside == nullptr) return;
  const Tensor& outside = inside->port.outside;
  require(inside->port.kind != Kind::Row && outside.spec().offset == 0 &&
              outside.impl()->storage().size() == outside.nbytes() &&
              outside.impl()->is_contiguous(),
          "in {}, cannot address the storage of {}, which it does not fill; clone it first", op_,
          name_of(tensor));
  if (parent() != nullptr) parent()->note_addressed(outside);
}

Results BodyTracer::run(const Call& call) {
  const bool reshapes = call.form == Form::InPlace && call.op->has(kView);
  for (const Tensor* written : call.written()) {
    const Inside* on = reshapes ? nullptr : port_on(*written);
    if (on == nullptr || !on->stand_in.spec().overlaps_itself()) continue;
    fail("in {}, cannot write to {}, whose elements share memory; clone it first", op_,
         name_of(*written));
  }
  if (!reshapes && call.form != Form::Out) return redispatch(call);
  const Tensor& target = *call.written()[0];
  const Inside* inside = port_on(target);
  const Spec before = target.spec();
  const auto require_kept = [&](bool kept) {
    require(kept || inside == nullptr || !inside->stand_in.is_same(target),
            "in {}, cannot change the sizes, strides or storage of {}; take a view of it instead",
            op_, name_of(target));
  };
  require_kept(!reshapes);
  if (reshapes || repeats_ == Repeats::Never || !GradMode::is_enabled()) {
    redispatch(call);
  } else {  // The operands may only be assumed to need gradients, so `out=` must be allowed.
    const Tensor result = redispatch({call.op, call.attributes, call.operands})[0];
    {
      const NoGradGuard untracked;
      redispatch(call);
    }
    if (target.requires_grad() || result.requires_grad()) target.copy_(result);
  }
  require_kept(target.spec() == before);
  return {};
}

bool BodyTracer::is_written(std::size_t i) const {
  const Storage& storage = ports_[i].stand_in.impl()->storage();
  // A write to an empty tensor changes only its history.
  return static_cast<functional::FunctionalStorage&>(*storage.functional).generation() > 0 ||
         (storage.version() > 0 && is_tracked(i));
}

bool BodyTracer::is_tracked(std::size_t i) const {
  return autograd::history(ports_[i].stand_in) != ports_[i].history;
}

void BodyTracer::pass_on_first_write(std::size_t i) {
  const Tensor initial = ports_[i].port.outside, carried = ports_[i].stand_in;
  const Tensor shadow = add_port(Kind::Shadow, initial, {initial.sizes(), initial.dtype()});
  const Tensor is_first = add_port(Kind::Flag, {}, {Dims(), kBool});
  const AutoGradMode as_the_write(is_tracked(i));
  shadow.copy_(where(is_first, carried, shadow));
  is_first.fill_(false);
}

Body BodyTracer::finish(const std::vector<Tensor>& results) {
  const AutoGradMode as_at_first(differentiates_);
  autograd::pass_observer = nullptr;
  std::vector<Tensor> outputs;
  for (const Tensor& result : results) {
    require(result.defined(), "expected a tensor as result {}, got an undefined one",
            outputs.size());
    outputs.push_back(lift(result));
  }
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    Inside& inside = ports_[i];
    autograd::Accumulator& holder = autograd::accumulator_of(inside.stand_in);
    require(holder.fetch || (inside.gradient && inside.gradient->is_same(holder.gradient())),
            "cannot replace the grad of {}; write to it with copy_", name_of(inside.stand_in));
    require_no_new_observers(inside.stand_in, inside.history);
    inside.port.written = is_written(i);
    inside.port.tracked = is_tracked(i);
    require(inside.port.written || !inside.port.tracked,
            "cannot change whether {} requires a gradient; use detach", name_of(inside.stand_in));
    if (inside.port.written && !inside.port.is_parameter()) outputs.push_back(inside.stand_in);
  }
  if (layouts().matters() && parent() != nullptr) {
    for (const Inside& inside : ports_) parent()->layouts().depend_on(inside.port.outside);
  }
  Body body{.results = results.size()};
  for (const Tensor& output : outputs) graph().add_output(value_of(output));
  body.graphs.sources.resize(outputs.size());
  body.graphs.refusals.resize(outputs.size());
  const std::vector<const ir::Node*> effects = ir::nodes_with_effects(graph());
  if (differentiates_) add_pullback(body.graphs, outputs);
  body.graphs.forward = extract(graph(), inputs_, graph().outputs(), {}, effects);
  check_required_gradients(body.graphs.forward);
  remove_clones(body.graphs.forward);
  for (const Inside& inside : ports_) body.ports.push_back(inside.port);
  return body;
}

void BodyTracer::add_pullback(BodyGraphs& graphs, const std::vector<Tensor>& outputs) {
  std::vector<Edge> starts, ends;
  std::vector<std::size_t> start_positions, end_positions;
  std::unordered_map<const autograd::Node*, std::size_t> targets;
  std::vector<bool> was_written;
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    const Port& port = ports_[i].port;
    was_written.push_back(port.written);
    const bool stays_constant = repeats_ != Repeats::WithOthers && port.kind == Kind::Outer &&
                                !port.written && !autograd::needs_gradient(port.outside);
    if (!ports_[i].history || stays_constant) continue;
    targets.emplace(ends.emplace_back(ports_[i].history).node.get(), i);
    end_positions.push_back(i);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    graphs.sources[i] = sources_of(autograd::history(outputs[i]), targets, ports_.size());
    if (graphs.sources[i].empty()) continue;
    starts.push_back(autograd::history(outputs[i]));
    start_positions.push_back(i);
  }
  const Pullback pullback = differentiate(starts, ends);
  was_written.resize(ports_.size());
  for (std::size_t i = 0; i < ports_.size(); ++i) {
    require(is_written(i) == was_written[i], "cannot write to {} in the backward pass",
            name_of(ports_[i].stand_in));
  }

  std::vector<ir::Value*> tangents(outputs.size()), gradients(ports_.size());
  for (std::size_t i = 0; i < starts.size(); ++i) {
    tangents[start_positions[i]] = pullback.tangents[i];
    graphs.refusals[start_positions[i]] = pullback.refusals[i];
  }
  for (std::size_t i = 0; i < ends.size(); ++i) gradients[end_positions[i]] = pullback.gradients[i];
  std::vector<ir::Value*> inputs = inputs_;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Spec spec(outputs[i].sizes(), outputs[i].dtype());
    inputs.push_back(tangents[i] != nullptr ? tangents[i] : graph().add_input(spec));
  }
  graphs.pullback = extract(graph(), inputs, gradients);
  remove_clones(graphs.pullback);
}

}  // namespace limpid::detail
