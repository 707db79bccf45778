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
  std::unordered_map<const Node*, boost::dynamic_bitset<>> behind;
  for (const Node* node : nodes_behind(starts)) {
    boost::dynamic_bitset<> bits(count);
    for (const std::int32_t mark : marks(*node)) bits.set(mark);
    for (const Edge& edge : node->inputs()) {
      if (edge) bits |= behind.at(edge.node.get());
    }
    behind.emplace(node, std::move(bits));
  }
  std::vector<std::vector<std::int32_t>> lists;
  for (const Edge& start : starts) {
    const boost::dynamic_bitset<>& bits = behind.at(start.node.get());
    std::vector<std::int32_t>& list = lists.emplace_back();
    for (auto at = bits.find_first(); at < count; at = bits.find_next(at)) {
      list.push_back(static_cast<std::int32_t>(at));
    }
  }
  return lists;
}

}  // namespace limpid::detail
