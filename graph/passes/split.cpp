// Moves nodes into subgraphs, one for each partition.
#include <limpid/graph/passes.h>
#include "core/check.h"
#include "graph/ir/call_ops.h"
#include "graph/passes/effects.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

namespace limpid {

using namespace ir;

namespace {

struct Part {
  std::vector<const Node*> nodes;
  std::set<int64_t> needs, needed_by;
};
using Parts = std::map<int64_t, Part>;

// Each remaining part depends on another remaining part, so following them finds a cycle.
[[noreturn]] void refuse_cycle(const Parts& parts) {
  auto stuck = std::ranges::find_if(parts, [](auto& part) { return !part.second.needs.empty(); });
  std::set<int64_t> met;
  int64_t start = stuck->first;
  while (met.insert(start).second) start = *parts.at(start).needs.begin();
  std::string cycle = std::to_string(start);
  for (int64_t at = *parts.at(start).needs.begin();; at = *parts.at(at).needs.begin()) {
    cycle += text(" needs {}", at);
    if (at == start) break;
  }
  throw Error("split_graph", text("the partitions depend on each other in a cycle: {}", cycle));
}

std::vector<int64_t> in_order(Parts& parts) {
  std::vector<int64_t> order;
  std::set<int64_t> ready;
  for (const auto& [number, part] : parts) {
    if (part.needs.empty()) ready.insert(number);
  }
  while (!ready.empty()) {
    order.push_back(ready.extract(ready.begin()).value());
    for (const int64_t number : parts[order.back()].needed_by) {
      parts[number].needs.erase(order.back());
      if (parts[number].needs.empty()) ready.insert(number);
    }
  }
  if (order.size() < parts.size()) refuse_cycle(parts);
  return order;
}

class Splitter {
 public:
  Splitter(const Graph& graph, const std::function<int64_t(const Node&)>& partition_of)
      : graph_(graph), numbers_(graph.id_limit()), outer_(graph.id_limit()) {
    const Node* last_effect = nullptr;
    for (const Node* node : graph.nodes()) {
      if (node->writes()) {
        throw Error("split_graph", text("expected a pure graph, got one with {}", node->name()));
      }
      const int64_t number = numbers_[node->id()] = partition_of(*node);
      parts_[number].nodes.push_back(node);
      const auto follow = [&](const Node* earlier) {
        if (earlier == nullptr || numbers_[earlier->id()] == number) return;
        parts_[number].needs.insert(numbers_[earlier->id()]);
        parts_[numbers_[earlier->id()]].needed_by.insert(number);
      };
      for (const Value* operand : node->operands()) {
        if (operand != nullptr) follow(operand->producer());
      }
      if (has_side_effect(*node)) follow(std::exchange(last_effect, node));
    }
  }

  Graph run() {
    for (const Value* input : graph_.inputs()) {
      outer_[input->id()] = parent_.add_input(input->meta(), graph_.input_name(input->index()));
    }
    for (const int64_t number : in_order(parts_)) add_call(number);
    for (const Value* output : graph_.outputs()) {
      if (output != nullptr && outer_[output->id()] == nullptr) {
        outer_[output->id()] = parent_.add_constant(output->constant());
      }
      parent_.add_output(output != nullptr ? outer_[output->id()] : nullptr);
    }
    return std::move(parent_);
  }

 private:
  void add_call(int64_t number) {
    Graph body;
    std::unordered_map<const Value*, Value*> inner{{nullptr, nullptr}};
    std::vector<Value*> arguments, operands;
    std::vector<const Value*> exported;
    const auto is_outside = [&](const Use& use) {
      return use.node == nullptr || numbers_[use.node->id()] != number;
    };
    const auto bring_in = [&](const Value* value) {
      if (value->constant().defined()) return body.add_constant(value->constant());
      return body.add_input(arguments.emplace_back(outer_[value->id()])->meta());
    };
    for (const Node* node : parts_[number].nodes) {
      operands.clear();
      for (const Value* operand : node->operands()) {
        if (!inner.contains(operand)) inner[operand] = bring_in(operand);
        operands.push_back(inner[operand]);
      }
      const Node* copy = body.insert_like(*node, operands);
      for (const Value* result : node->results()) {
        inner[result] = copy->result(result->index());
        if (std::ranges::any_of(result->uses(), is_outside)) exported.push_back(result);
      }
    }
    for (const Value* value : exported) body.add_output(inner[value]);
    Node* call = parent_.insert(ops::CallGraph{std::make_shared<const Graph>(std::move(body))},
                                Form::Fresh, arguments);
    call->grad_enabled = parts_[number].nodes.front()->grad_enabled;
    for (Value* result : call->results()) outer_[exported[result->index()]->id()] = result;
  }

  const Graph& graph_;
  Graph parent_;
  Parts parts_;
  std::vector<int64_t> numbers_;
  std::vector<Value*> outer_;
};

}  // namespace

Graph split_graph(const Graph& graph, const std::function<int64_t(const Node&)>& partition_of) {
  return Splitter(graph, partition_of).run();
}

}  // namespace limpid
