// The pass `decompose`. An operator's rule runs on Meta tensors, under a mode that adds each of its
// calls to the graph, or decomposes that in turn.
#include "graph/passes/decomposition.h"

#include <limpid/dispatch/device.h>
#include <limpid/dispatch/mode.h>
#include <limpid/graph/passes.h>
#include <limpid/ops/decompositions.h>
#include <limpid/ops/views.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/passes/storages.h"

#include <algorithm>
#include <unordered_map>

namespace limpid {
namespace {

using namespace ir;

using Supported = std::function<bool(const Call&)>;

bool is_empty(const Tensor& tensor) { return tensor.numel() == 0; }

// No primitive takes an empty tensor, so none can refuse an index into one.
bool checks_indexes_of_nothing(const Call& call, bool gives_nothing) {
  if (!call.op->has(kChecksValues) || call.op->has(kPointwise) || call.operands.empty())
    return false;
  const auto may_be_index = [](const Tensor& tensor) {
    return tensor.defined() && !is_empty(tensor) && !tensor.is_floating_point();
  };
  return (gives_nothing || is_empty(call.operands[0])) &&
         std::ranges::any_of(call.operands.subspan(1), may_be_index);
}

// Adds calls to a graph, and returns the new nodes' Meta tensors.
class Recorder final : public Mode {
 public:
  /// The nodes go before `before`, or at the end.
  Recorder(Graph& graph, Node* before, const Supported& supported)
      : graph_(graph), before_(before), supported_(supported) {}

  Results intercept(const Call& given) override {
    require(!given.writes(), "a decomposition may write no tensor");
    Results operands;
    for (const Tensor& operand : given.operands) {
      operands.push_back(operand.defined() ? value_of(operand)->meta() : operand);
    }
    // A new shape for a new shape is one step.
    if (const Node* last = given.op->is<ops::View>() ? value_of(operands[0])->producer() : nullptr;
        last != nullptr && last->as<ops::View>() != nullptr && is_new(*last)) {
      operands[0] = last->operand(0)->meta();
    }
    const Call call{given.op, given.attributes, operands, Form::Fresh, /*on_values=*/true};
    return supported_(call) ? add(call) : simplify(call);
  }

  /// The results of a call that is not supported.
  Results simplify(const Call& call) {
    const Operator& op = *call.op;
    Results results = detail::run_on_meta(call);
    const bool gives_nothing = !op.writes_operands && std::ranges::all_of(results, is_empty);
    if (op.decompose == nullptr && op.has(kChecksValues | kSideEffect | kHigherOrder)) {
      return give_up(call);
    }
    if (checks_indexes_of_nothing(call, gives_nothing)) return give_up(call);
    if (gives_nothing) {
      for (Tensor& result : results) result = value_of(detail::allocate(result.spec()))->meta();
      return results;
    }
    if (op.decompose == nullptr || is_primitive(call)) return give_up(call);
    const detail::Setting<Mode*> again(detail::thread_state.mode, this);
    return op.decompose(call.attributes, call.operands);
  }

  const Tensor& admit(Value* value) {
    return values_.emplace(value->meta().impl(), value).first->second->meta();
  }

  /// A tensor that no call made is a constant.
  Value* value_of(const Tensor& tensor) {
    if (!tensor.defined()) return nullptr;
    const auto found = values_.find(tensor.impl());
    if (found != values_.end()) return found->second;
    Value* constant = graph_.add_constant(tensor);
    admit(constant);
    return constant;
  }

  bool is_new(const Node& node) const { return !added.empty() && node.id() >= added[0]->id(); }

  std::vector<Node*> added;
  /// Whether a call was neither supported nor could be decomposed.
  bool is_stuck = false;

 private:
  Results add(const Call& call) {
    std::vector<Value*> operands;
    operands.reserve(call.operands.size());
    for (const Tensor& operand : call.operands) operands.push_back(value_of(operand));
    added.push_back(graph_.insert(call.bound(), call.form, operands, before_));
    Results results;
    for (Value* result : added.back()->results()) results.push_back(admit(result));
    return results;
  }

  Results give_up(const Call& call) {
    is_stuck = true;
    return add(call);
  }

  Graph& graph_;
  Node* before_;
  const Supported& supported_;
  std::unordered_map<const detail::TensorImpl*, Value*> values_;
};

// Whether the value, or a view of it, may be an output.
bool may_be_returned(const Value& value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) {
    return use.node == nullptr || use.node->form() == Form::View;
  });
}

// The values that take the place of a node's results.
std::vector<Value*> replacements(Recorder& recorder, const Node& node) {
  const detail::Setting<Mode*> beneath(detail::thread_state.mode, nullptr);
  Results operands;
  for (Value* operand : node.operands()) {
    operands.push_back(operand != nullptr ? recorder.admit(operand) : Tensor());
  }
  Call call = node.call(operands);
  call.form = Form::Fresh;
  const Results results =
      node.form() == Form::View ? recorder.intercept(call) : recorder.simplify(call);
  std::vector<Value*> values;
  for (const Tensor& result : results) {
    Value* value = recorder.value_of(result);
    const bool is_fresh = value->producer() != nullptr && recorder.is_new(*value->producer()) &&
                          std::ranges::count(values, value) == 0;
    if (!is_fresh && !is_empty(result) && may_be_returned(*node.result(values.size()))) {
      const ops::View same{result.sizes()};
      const Call copy{&operator_of<ops::View>(), &same, {&value->meta(), 1}};
      value = recorder.value_of(recorder.intercept(copy)[0]);
    }
    values.push_back(value);
  }
  return values;
}

void replace(Graph& graph, Node* node, const Supported& supported) {
  Recorder recorder(graph, node, supported);
  const auto erase_added = [&](bool all) {
    for (std::size_t i = recorder.added.size(); i-- > 0;) {
      Node* added = recorder.added[i];
      if (all || (is_unused(*added) && !added->has_effect())) graph.erase(added);
    }
  };
  std::vector<Value*> values;
  try {
    values = replacements(recorder, *node);
  } catch (...) {
    erase_added(true);
    throw;
  }
  if (recorder.is_stuck) return erase_added(true);
  for (Node* added : recorder.added) {
    added->label = node->label;
    added->grad_enabled = node->grad_enabled;
  }
  for (Value* result : node->results()) graph.replace_uses(result, values[result->index()]);
  graph.erase(node);
  erase_added(false);
}

}  // namespace

void decompose(Graph& graph, const Supported& supported) {
  if (!supported) throw Error("decompose", "expected a test of calls, got an empty function");
  for (const Node* node : graph.nodes()) {
    if (!node->writes()) continue;
    throw Error("decompose", text("expected a pure graph, got one with {}", node->name()));
  }
  rewrite_subgraphs(graph, [&](Graph& subgraph) { decompose(subgraph, supported); });
  const detail::Setting<detail::ThreadState> isolated(detail::thread_state, {.included = KeySet()});
  for (Node* node : graph.nodes()) {
    // The numbers of a changing node are only an example, which a rule would build in.
    if (node->changing || supported(node->call(metas_of(node->operands())))) continue;
    replace(graph, node, supported);
  }
  graph.erase_unused_constants();
  graph.update_meta();
}

Graph ir::decomposition_of(const Node& node, bool for_any_numbers) {
  const detail::Setting<detail::ThreadState> isolated(detail::thread_state, {.included = KeySet()});
  const Supported all = [](const Call&) { return true; };
  Graph graph;
  Recorder recorder(graph, nullptr, all);
  Results operands;
  for (const Value* operand : node.operands()) {
    operands.push_back(operand ? recorder.admit(graph.add_input(operand->spec())) : Tensor());
  }
  Call call = node.call(operands);
  call.form = Form::Fresh;
  const Results numbers = for_any_numbers ? numbers_of(call) : Results();
  for (const Tensor& result : numbers.empty() ? node.op().decompose(call.attributes, operands)
                                              : Results{decompose_with_numbers(call, numbers)}) {
    graph.add_output(recorder.value_of(result));
  }
  return graph;
}

}  // namespace limpid
