#include "autograd/reachability.h"

#include "autograd/history.h"

#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <unordered_map>
#include <unordered_set>

namespace limpid::detail {

using autograd::Edge;
using autograd::Node;

std::vector<Node*> nodes_behind(std::span<const Edge> starts) {
  std::vector<Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto follow = [&](const Edge& edge) {
    if (edge && seen.insert(edge.node.get()).second) nodes.push_back(edge.node.get());
  };
  std::ranges::for_each(starts, follow);
  for (std::size_t done = 0; done < nodes.size();) {
    std::ranges::for_each(nodes[done++]->inputs(), follow);
  }
  std::ranges::sort(nodes, {}, &Node::number);
  return nodes;
}

bool leads_to(const Tensor& from, const Tensor& to) {
  const Edge start = autograd::history(from), end = autograd::history(to);
  return start && std::ranges::any_of(nodes_behind({&start, 1}), [&](const Node* node) {
           return std::ranges::count(node->inputs(), end) > 0 && end;
         });
}

std::vector<std::vector<std::int32_t>> marks_behind(
    std::span<const Edge> starts, std::size_t count,
    FunctionRef<std::vector<std::int32_t>(const Node&)> marks) {
  using Bits = boost::dynamic_bitset<>;
  // One set for each output of a sparse node; one for all the outputs of any other.
  std::unordered_map<const Node*, std::vector<Bits>> behind;
  const auto bits_of = [&](const Edge& edge) -> const Bits& {
    const std::vector<Bits>& all = behind.at(edge.node.get());
    return all[all.size() > 1 ? edge.output : 0];
  };
  for (const Node* node : nodes_behind(starts)) {
    Bits own(count);
    for (const std::int32_t mark : marks(*node)) own.set(mark);
    const auto* sparse = dynamic_cast<const SparseNode*>(node);
    std::vector<Bits> outputs(sparse != nullptr ? node->outputs.size() : 1, own);
    for (std::size_t i = 0; i < node->inputs().size(); ++i) {
      if (!node->inputs()[i]) continue;
      const auto follows = sparse != nullptr ? sparse->outputs_from(i) : std::vector{true};
      for (std::size_t output = 0; output < outputs.size(); ++output) {
        if (follows[output]) outputs[output] |= bits_of(node->inputs()[i]);
      }
    }
    behind.emplace(node, std::move(outputs));
  }
  std::vector<std::vector<std::int32_t>> lists;
  for (const Edge& start : starts) {
    const Bits& bits = bits_of(start);
    std::vector<std::int32_t>& list = lists.emplace_back();
    for (auto at = bits.find_first(); at < count; at = bits.find_next(at)) {
      list.push_back(static_cast<std::int32_t>(at));
    }
  }
  return lists;
}

}  // namespace limpid::detail
