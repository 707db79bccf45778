// Dead code, common subexpressions and constants.
#include <limpid/graph/passes.h>
#include "dispatch/handlers.h"
#include "graph/ir/compare.h"
#include "graph/passes/effects.h"
#include "graph/passes/storages.h"
#include "ops/creation/factories.h"

#include <boost/container_hash/hash.hpp>
#include <unordered_set>

namespace limpid {

using namespace ir;

namespace {

/// A folded result may always be this large, and larger only if its operands were.
constexpr int64_t kSmallConstant = 1 << 16;

constexpr int64_t kLargeResult = 1 << 18;

// For a table in which nodes are equal if they make the same call on the same values.
struct SameComputation {
  std::size_t operator()(const Node* node) const {
    std::size_t hash = hash_call(*node);
    boost::hash_range(hash, node->operands().begin(), node->operands().end());
    return hash;
  }
  bool operator()(const Node* a, const Node* b) const {
    return std::ranges::equal(a->operands(), b->operands()) && same_call(*a, *b);
  }
};

bool is_worth_folding(const Node& node) {
  if (node.changing || node.op().has(kSideEffect)) return false;
  int64_t read = 0, made = 0;
  for (const Value* operand : node.operands()) {
    if (operand == nullptr) continue;
    if (!operand->constant().defined()) return false;
    read += bytes_of(operand);
  }
  for (const Value* result : node.results()) made += bytes_of(result);
  // A loop may never end.
  return made <= std::max(read, kSmallConstant) && !node.op().has(kHigherOrder) &&
         node.as<ops::Empty>() == nullptr;
}

// Empty if the call throws, so that the error is raised when the graph runs.
Results evaluate(const Node& node) {
  Results operands;
  for (const Value* operand : node.operands()) {
    operands.push_back(operand != nullptr ? operand->constant() : Tensor());
  }
  const detail::BackendGuard backend;
  try {
    return redispatch(node.call(operands));
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void remove_dead_code(Graph& graph) {
  for (Node *node = graph.last(), *previous = nullptr; node != nullptr; node = previous) {
    previous = node->previous();
    if (!node->has_effect() && is_unused(*node)) graph.erase(node);
  }
  graph.erase_unused_constants();
  rewrite_subgraphs(graph, remove_dead_code);
}

void merge_common_subexpressions(Graph& graph) {
  rewrite_subgraphs(graph, merge_common_subexpressions);
  const StorageSet written = written_storages(graph);
  StorageSet returned = storages_of(graph.outputs());
  // With how many bytes the graph had made by then.
  std::unordered_map<Node*, int64_t, SameComputation, SameComputation> firsts;
  int64_t made = 0;
  for (Node* node : graph.nodes()) {
    int64_t bytes = 0;
    for (const Value* result : node->results())
      bytes += node->form() == Form::View ? 0 : bytes_of(result);
    made += std::min(bytes, kLargeResult * 1024);
    if (any_lies_in(node->results(), written) || any_lies_in(node->operands(), written)) continue;
    if (node->changing || has_side_effect(*node)) continue;
    const auto [first, made_then] = *firsts.emplace(node, made).first;
    if (first == node) continue;
    // Merging the conversions of each weight for two tokens would keep all of them alive at once.
    if (bytes > kLargeResult && (made - made_then) / 4 > bytes) {
      firsts.erase(first);
      firsts.emplace(node, made);
      continue;
    }
    if (node->form() == Form::Fresh && any_lies_in(node->results(), returned)) {
      if (any_lies_in(first->results(), returned)) continue;
      returned.merge(storages_of(first->results()));
    }
    for (Value* result : node->results()) {
      graph.replace_uses(result, first->result(result->index()));
    }
    graph.erase(node);
  }
  graph.update_meta();
}

void fold_constants(Graph& graph) {
  rewrite_subgraphs(graph, fold_constants);
  StorageSet must_be_fresh = written_storages(graph);
  must_be_fresh.merge(storages_of(graph.outputs()));
  for (Node* node : graph.nodes()) {
    if (!is_worth_folding(*node) || any_lies_in(node->results(), must_be_fresh)) continue;
    const Results results = evaluate(*node);
    if (results.empty()) continue;
    for (Value* result : node->results()) {
      graph.replace_uses(result, graph.add_constant(results[result->index()]));
    }
    graph.erase(node);
  }
  graph.erase_unused_constants();
  graph.update_meta();
}

}  // namespace limpid
