#include "graph/passes/optional_gradients.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/pointwise.h>
#include "graph/ir/control_ops.h"
#include "graph/passes/effects.h"
#include "ops/creation/factories.h"

#include <algorithm>
#include <unordered_map>

namespace limpid {

using namespace ir;

namespace {

/// Whether eager mode has the gradient that a value stands for.
struct Presence {
  /// A node's results get the maximum over its operands. Unknown is for a value that does not come
  /// from an optional gradient: either it is not a gradient, or it always exists.
  enum Kind : std::uint8_t { Unknown, Never, Sometimes, Always };
  Kind kind = Unknown;
  /// A bool, for Sometimes.
  Value* flag = nullptr;

  bool may_be_missing() const { return kind == Never || kind == Sometimes; }
};
using Presences = std::vector<Presence>;
using ValueList = std::vector<Value*>;

bool has_node(const Graph& graph, bool (*matches)(const Node&)) {
  for (const Node* node : graph.nodes()) {
    if (matches(*node)) return true;
    for (const Subgraph& subgraph : node->subgraphs()) {
      if (has_node(*subgraph, matches)) return true;
    }
  }
  return false;
}

bool is_marker(const Node& node) { return node.as<ops::OptionalGradient>() != nullptr; }
bool is_optional(const Node& node) {
  return is_marker(node) && !node.as<ops::OptionalGradient>()->required;
}
bool calls_graphs(const Node& node) { return node.op().has(kHigherOrder); }

void erase_marker(Graph& graph, Node* node) {
  // Two outputs that were distinct must stay so.
  const bool is_output = std::ranges::count(node->result()->uses(), nullptr, &Use::node) > 0;
  Value* self = node->operand(0);
  graph.replace_uses(node->result(),
                     is_output ? graph.add(ops::Clone{}, {self}, node)->result() : self);
  graph.erase(node);
}

std::optional<bool> known_truth(const Value& flag) {
  const auto* full = flag.producer() != nullptr ? flag.producer()->as<ops::Full>() : nullptr;
  return full != nullptr ? std::optional(full->fill_value.to<bool>()) : std::nullopt;
}

void erase_markers(Graph& graph) {
  rewrite_subgraphs(graph, erase_markers);
  for (Node* node : graph.nodes()) {
    const auto* marker = node->as<ops::OptionalGradient>();
    if (marker == nullptr || (marker->required && known_truth(*node->operand(1)) != true)) continue;
    erase_marker(graph, node);
  }
  graph.update_meta();
}

/// Finds the presence of each value of a graph, and adds the nodes that compute the flags.
class Analysis {
 public:
  Analysis(Graph& graph, bool is_backward) : graph_(graph), is_backward_(is_backward) {}

  Presence of(const Value* value) const {
    const auto found = value != nullptr ? presences_.find(value->id()) : presences_.end();
    return found != presences_.end() ? found->second : Presence();
  }
  void set(const Value* value, Presence presence) {
    // Outside a backward graph, a value computed from a gradient need not be one: a weight, say.
    if (is_backward_ || presence.may_be_missing()) presences_[value->id()] = presence;
  }

  Value* flag_of(Presence presence, Node* before = nullptr) {
    if (presence.kind == Presence::Sometimes) return presence.flag;
    return graph_.add(ops::Full{Dims(), presence.kind != Presence::Never, kBool}, {}, before)
        ->result();
  }

  Presence either(Presence a, Presence b, Node* before = nullptr) {
    if (a.kind != Presence::Sometimes || b.kind != Presence::Sometimes || a.flag == b.flag) {
      return a.kind >= b.kind ? a : b;
    }
    return {Presence::Sometimes, graph_.add("logical_or", {a.flag, b.flag}, {}, before)->result()};
  }

  void run() {
    for (Node* node : graph_.nodes()) {
      if (is_marker(*node)) {
        visit_marker(node);
      } else if (!calls_graphs(*node) || !visit_control_flow(node)) {
        visit_operator(node);
      }
    }
  }

 private:
  /// A subgraph that has been given flags, and the presence of each of its first outputs.
  struct FlaggedBody {
    Graph graph;
    Presences results;
  };
  /// Where a loop's state lies among its body's inputs. The body's first outputs are its new
  /// values. The loop is to carry `flags` bools too, just after it.
  struct State {
    std::size_t first = 0, size = 0, flags = 0;
  };

  void visit_operator(Node* node) {
    Presence presence;
    // What is added to a gradient is a gradient.
    const bool is_sum =
        node->as<ops::Add>() != nullptr && (of(node->operand(0)).kind == Presence::Unknown) !=
                                               (of(node->operand(1)).kind == Presence::Unknown);
    if (is_sum) presence.kind = Presence::Always;
    for (const Value* operand : node->operands()) presence = either(presence, of(operand), node);
    if (presence.kind == Presence::Unknown) return;
    for (const Value* result : node->results()) set(result, presence);
  }

  void visit_marker(Node* node) {
    Presence presence = of(node->operand(0));
    Value* flag = node->operand(1);
    const std::optional<bool> truth = known_truth(*flag);
    if (truth == false) {
      presence = {Presence::Never};
    } else if (!truth && presence.kind != Presence::Never) {
      if (presence.kind == Presence::Sometimes) {
        flag = graph_.add("logical_and", {flag, presence.flag}, {}, node)->result();
      }
      presence = {Presence::Sometimes, flag};
    }
    if (!node->as<ops::OptionalGradient>()->required) return set(node->result(), presence);
    graph_.set_operand(node, 1, flag_of(presence, node));
  }

  bool visit_control_flow(Node* node) {
    Presences given;
    for (const Value* operand : node->operands()) given.push_back(of(operand));
    const auto has_marker = [](const Subgraph& each) { return has_node(*each, is_optional); };
    if (std::ranges::none_of(given, &Presence::may_be_missing) &&
        std::ranges::none_of(node->subgraphs(), has_marker)) {
      return false;
    }
    if (const auto* cond = node->as<ops::Cond>()) {
      visit_cond(node, *cond, {given.begin() + 1, given.end()});
    } else if (const auto* scan = node->as<ops::Scan>()) {
      visit_scan(node, *scan, given);
    } else if (const auto* loop = node->as<ops::WhileLoopBackward>()) {
      visit_while_loop(node, *loop, given);
    } else {
      return false;
    }
    return true;
  }

  // The flags of non-state operands become its last inputs. A carried flag that belongs to no state
  // says whether any iteration has produced that output.
  FlaggedBody add_flags(const Graph& source, const Presences& given, State state) const {
    FlaggedBody body;
    Graph& graph = body.graph;
    Analysis analysis(graph, is_backward_);
    const auto add_flag = [&] {
      return Presence{Presence::Sometimes, graph.add_input(flag_spec())};
    };
    ValueList inputs;
    Presences carried;
    for (std::size_t i = 0; i <= given.size(); ++i) {
      if (i == state.first + state.size) {
        std::generate_n(std::back_inserter(carried), state.flags, add_flag);
      }
      if (i < given.size()) inputs.push_back(graph.add_input(source.inputs()[i]->meta()));
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool is_state = i >= state.first && i < state.first + state.size;
      analysis.set(inputs[i], is_state                               ? carried[i - state.first]
                              : given[i].kind == Presence::Sometimes ? add_flag()
                                                                     : given[i]);
    }
    ValueList outputs = graph.splice(source, inputs);
    outputs.insert(outputs.begin() + state.size, state.flags, nullptr);
    for (Value* output : outputs) graph.add_output(output);
    analysis.run();
    for (const Value* output : graph.outputs()) {
      if (output == nullptr) continue;
      Presence& presence = body.results.emplace_back(analysis.of(output));
      if (presence.kind == Presence::Unknown) presence.kind = Presence::Always;
    }
    for (std::size_t i = 0; i < state.flags; ++i) {
      const Presence now = body.results[i];
      graph.set_output(state.size + i,
                       analysis.flag_of(i < state.size ? now : analysis.either(carried[i], now)));
    }
    return body;
  }

  static Spec flag_spec() { return {Dims(), kBool}; }
  static Subgraph share(FlaggedBody& body) {
    body.graph.update_meta();
    return std::make_shared<const Graph>(std::move(body.graph));
  }

  // The node's operands, with the flags that `add_flags` gives its subgraphs.
  ValueList operands_with_flags(Node* node, const Presences& given, State state) {
    ValueList operands(node->operands().begin(), node->operands().end()), carried;
    for (std::size_t i = 0; i < state.flags; ++i) {
      carried.push_back(
          flag_of(i < state.size ? given[state.first + i] : Presence{Presence::Never}, node));
    }
    operands.insert(operands.begin() + state.first + state.size, carried.begin(), carried.end());
    for (std::size_t i = 0; i < given.size(); ++i) {
      const bool is_state = i >= state.first && i < state.first + state.size;
      if (!is_state && given[i].kind == Presence::Sometimes) operands.push_back(given[i].flag);
    }
    return operands;
  }

  // Puts a node with flags in the old one's place. Each result has the flag of its position, and
  // the flags come after the first `before_flags` results.
  void replace(Node* node, const BoundOp& op, const ValueList& operands, std::size_t before_flags,
               const Presences& known = {}) {
    Node* flagged = graph_.insert(op, Form::Fresh, operands, node);
    flagged->label = node->label;
    flagged->grad_enabled = node->grad_enabled;
    const std::size_t count = node->results().size();
    for (std::size_t i = 0; i < count; ++i) {
      Value* result = flagged->result(i < before_flags ? i : i + count);
      graph_.replace_uses(node->result(i), result);
      const bool is_known = !known.empty() && known[i].kind != Presence::Sometimes;
      set(result,
          is_known ? known[i] : Presence{Presence::Sometimes, flagged->result(before_flags + i)});
    }
    graph_.erase(node);
  }

  void visit_cond(Node* node, const ops::Cond& cond, const Presences& given) {
    FlaggedBody first = add_flags(*cond.if_true, given, {});
    FlaggedBody second = add_flags(*cond.if_false, given, {});
    Presences known = first.results;
    for (std::size_t i = 0; i < known.size(); ++i) {
      if (known[i].kind != second.results[i].kind) known[i].kind = Presence::Sometimes;
      for (FlaggedBody* branch : {&first, &second}) {
        branch->graph.add_output(Analysis(branch->graph, is_backward_).flag_of(branch->results[i]));
      }
    }
    replace(node, ops::Cond{share(first), share(second)}, operands_with_flags(node, given, {}),
            known.size(), known);
  }

  void visit_scan(Node* node, ops::Scan scan, const Presences& given) {
    // As in most recurrences, the first iteration may give every gradient, and it always runs.
    if (!has_node(*scan.body, calls_graphs) &&
        std::ranges::none_of(add_flags(*scan.body, given, {}).results, &Presence::may_be_missing)) {
      for (const Value* result : node->results()) set(result, {Presence::Always});
      return;
    }
    const State state{0, static_cast<std::size_t>(scan.carried), node->results().size()};
    FlaggedBody body = add_flags(*scan.body, given, state);
    scan.body = share(body);
    scan.carried += static_cast<int64_t>(state.flags);
    replace(node, scan, operands_with_flags(node, given, state), state.size);
  }

  void visit_while_loop(Node* node, ops::WhileLoopBackward loop, const Presences& given) {
    const std::size_t sums = node->results().size();
    const State state{given.size() - sums, sums, sums};
    Presences of_sums(state.first);
    of_sums.insert(of_sums.end(), given.end() - sums, given.end());
    for (Subgraph* pullback : {&loop.pullback, &loop.last_pullback}) {
      FlaggedBody body = add_flags(**pullback, of_sums, state);
      *pullback = share(body);
    }
    replace(node, loop, operands_with_flags(node, of_sums, state), sums);
  }

  Graph& graph_;
  bool is_backward_;
  /// By the values' ids.
  std::unordered_map<std::size_t, Presence> presences_;
};

}  // namespace

Value* add_missing_gradient(Graph& graph, const Spec& spec, Node* before) {
  Value* zeros = graph.add(ops::Full{spec.sizes, 0, spec.dtype}, {}, before)->result();
  Value* present = graph.add(ops::Full{Dims(), false, kBool}, {}, before)->result();
  return graph.add(ops::OptionalGradient{false}, {zeros, present}, before)->result();
}

void check_required_gradients(Graph& graph) {
  if (!has_node(graph, is_marker)) return;
  Analysis(graph, false).run();
  erase_markers(graph);
  remove_dead_code(graph);
}

void flag_optional_gradients(Graph& graph, std::size_t tangents) {
  if (!has_node(graph, is_marker)) return;
  Analysis analysis(graph, true);
  for (const Value* tangent : graph.inputs().last(tangents)) {
    analysis.set(tangent, {Presence::Always});
  }
  analysis.run();
  Presences outputs;
  for (const Value* output : graph.outputs()) outputs.push_back(analysis.of(output));
  if (std::ranges::any_of(outputs, &Presence::may_be_missing)) {
    for (const Presence& each : outputs) {
      graph.add_output(each.may_be_missing() ? analysis.flag_of(each) : nullptr);
    }
  }
  erase_markers(graph);
  remove_unused(graph);
}

}  // namespace limpid
