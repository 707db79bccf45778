#include "graph/control_flow/state.h"

#include <limpid/dispatch/ops/generator.h>
#include <limpid/ops/functions.h>
#include <limpid/ops/pointwise.h>
#include "autograd/history.h"
#include "core/check.h"
#include "core/layouts.h"
#include "dispatch/handlers.h"

#include <map>
#include <numeric>

namespace limpid::detail {
namespace {

using Kind = Port::Kind;

int rank_of(const Port& port) {
  if (port.is_parameter()) return port.kind == Kind::Carried ? 0 : 2;
  return port.written ? 1 : 3;
}

bool share_memory(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && overlap(a.spec(), b.spec());
}

}  // namespace

ControlState::ControlState(std::span<const Body* const> bodies, Operands named) {
  std::vector<Port> merged;
  std::map<std::pair<Kind, const void*>, std::size_t> known;
  for (const Body* body : bodies) {
    for (const Port& port : body->ports) {
      // The bodies have their parameters in the same places. Each flag is its body's own.
      const void* identity = port.is_parameter() ? &bodies[0]->ports[&port - body->ports.data()]
                             : port.kind == Kind::Flag ? static_cast<const void*>(&port)
                                                       : port.outside.impl();
      const auto [entry, is_new] = known.emplace(std::pair(port.kind, identity), merged.size());
      Port& all = is_new ? merged.emplace_back(port) : merged[entry->second];
      all.written |= port.written, all.tracked |= port.tracked, all.saved |= port.saved;
      positions_[&port] = entry->second;
    }
  }
  std::vector<std::size_t> order(merged.size()), places(merged.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return rank_of(merged[i]); });
  for (const std::size_t i : order) {
    places[i] = uses_.size();
    const Port& port = uses_.emplace_back(merged[i]);
    carried_ += port.kind == Kind::Carried, scanned_ += port.kind == Kind::Row;
    size_ += rank_of(port) <= 1;
  }
  for (auto& [port, position] : positions_) position = places[position];
  require_apart(named);
  for (const Port& port : uses_) {
    operands_.push_back(port.kind == Kind::Flag ? ones({}, kBool) : port.outside);
  }
}

void ControlState::require_apart(Operands named) const {
  const auto is_real = [](const Port& port) {
    return port.kind != Kind::Flag && port.kind != Kind::Shadow;
  };
  for (const Port& written : uses_) {
    if (!written.written || !is_real(written)) continue;
    const auto name = [&](const Port& port) {
      return describe(port.outside, named, Tracer::current());
    };
    if (written.outside.spec().overlaps_itself()) {
      fail("cannot write to {}, whose elements share memory; clone it first", name(written));
    }
    for (const Port& other : uses_) {
      if (&other == &written || !is_real(other) || !share_memory(written.outside, other.outside)) {
        continue;
      }
      fail(
          "cannot carry a write to {}, for it overlaps {}; use one tensor and take its views "
          "inside, or clone one",
          name(written), name(other));
    }
  }
}

BodyGraphs ControlState::arrange(const Body& body, std::size_t before) const {
  // For each output, the body's own, or else the operand that it passes on.
  struct Output {
    bool is_own;
    std::size_t position;
  };
  std::vector<Output> outputs;
  for (std::size_t i = 0; i < body.results; ++i) outputs.push_back({true, i});
  for (std::size_t i = carried_; i < size_; ++i) {
    outputs.insert(outputs.begin() + before + i - carried_, {false, i});
  }
  for (std::size_t next = body.results; const Port& port : body.ports) {
    if (port.written && !port.is_parameter()) {
      outputs[before + positions_.at(&port) - carried_] = {true, next++};
    }
  }

  BodyGraphs graphs;
  const auto add_inputs = [&](Graph& graph) {
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      const Dims& sizes = operands_[i].sizes();
      graph.add_input(Spec(sizes.slice(uses_[i].kind == Kind::Row ? 1 : 0), operands_[i].dtype()));
    }
    std::vector<ir::Value*> ports;
    for (const Port& port : body.ports) ports.push_back(graph.inputs()[positions_.at(&port)]);
    return ports;
  };
  const std::vector<ir::Value*> values =
      graphs.forward.splice(body.graphs.forward, add_inputs(graphs.forward));
  for (const auto& [is_own, position] : outputs) {
    graphs.forward.add_output(is_own ? values[position] : graphs.forward.inputs()[position]);
    graphs.refusals.push_back(is_own ? body.graphs.refusals[position] : "");
    std::vector<std::size_t>& sources = graphs.sources.emplace_back();
    if (!is_own) sources.push_back(position);
    if (!is_own) continue;
    for (const std::size_t port : body.graphs.sources[position]) {
      sources.push_back(positions_.at(&body.ports[port]));
    }
  }
  if (!GradMode::is_enabled()) return graphs;

  Graph& pullback = graphs.pullback;
  std::vector<ir::Value*> inputs = add_inputs(pullback), gradients(operands_.size());
  inputs.resize(body.graphs.pullback.inputs().size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Spec& spec = graphs.forward.outputs()[i]->spec();
    const auto [is_own, position] = outputs[i];
    (is_own ? inputs[body.ports.size() + position] : gradients[position]) =
        pullback.add_input(Spec(spec.sizes, spec.dtype));
  }
  for (std::size_t port = 0; ir::Value * own : pullback.splice(body.graphs.pullback, inputs)) {
    ir::Value*& total = gradients[positions_.at(&body.ports[port++])];
    if (own == nullptr) continue;
    total = total != nullptr ? pullback.add(ops::Add{1}, {total, own})->result() : own;
  }
  for (ir::Value* gradient : gradients) pullback.add_output(gradient);
  return graphs;
}

void ControlState::write_back(const std::vector<Tensor>& values) const {
  const auto applies = [&](std::size_t i) {
    if (!values[i].defined() || uses_[i].kind == Kind::Flag) return false;
    // On Meta the generator's state does not advance.
    return !values[i].is_meta() || !operands_[i].is_same(generator_state());
  };
  const auto is_tracked = [&](std::size_t i) { return uses_[i].tracked && GradMode::is_enabled(); };
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (!applies(i)) continue;
    require(operands_[i].is_meta() || !values[i].is_meta(),
            "cannot write a Meta result to a tensor that has elements");
    if (is_tracked(i) && (values[i].requires_grad() || operands_[i].requires_grad())) {
      autograd::require_rewritable(operands_[i]);
    }
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const AutoGradMode as_the_write(is_tracked(i) ||
                                    (GradMode::is_enabled() && !operands_[i].is_floating_point()));
    if (applies(i)) operands_[i].copy_(values[i]);
  }
}

}  // namespace limpid::detail
