#include "graph/passes/min_cut.h"

#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <numeric>

namespace limpid {

// The flow runs backwards, from the drains to the feeds, so that the side which the algorithm marks
// as reachable is the drains' side.
std::vector<bool> Cut::solve() const {
  using Network = boost::compressed_sparse_row_graph<>;
  const std::size_t vertices = in(items_), arcs = 2 * edges_.size();
  std::vector<std::size_t> next(vertices + 1);
  for (const Edge& edge : edges_) ++next[edge.from + 1], ++next[edge.to + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());

  std::vector<std::pair<std::size_t, std::size_t>> ends(arcs);
  std::vector<std::int64_t> capacity(arcs), residual(arcs);
  std::vector<Network::edge_descriptor> reverse(arcs);
  for (const Edge& edge : edges_) {
    const std::size_t along = next[edge.to]++, against = next[edge.from]++;
    ends[along] = {edge.to, edge.from};
    ends[against] = {edge.from, edge.to};
    capacity[along] = edge.capacity;
    reverse[along] = {edge.from, against};
    reverse[against] = {edge.to, along};
  }
  Network network(boost::edges_are_sorted, ends.begin(), ends.end(), vertices);
  const auto by_arc = [&](auto& table) {
    return boost::make_iterator_property_map(table.begin(), get(boost::edge_index, network));
  };
  std::vector<boost::default_color_type> sides(vertices);
  boost::boykov_kolmogorov_max_flow(network, by_arc(capacity), by_arc(residual), by_arc(reverse),
                                    sides.data(), get(boost::vertex_index, network), kSink,
                                    kSource);

  std::vector<bool> chosen(items_);
  for (const Edge& edge : edges_) {
    if (edge.capacity < kUnbounded && sides[edge.to] == boost::black_color &&
        sides[edge.from] != boost::black_color) {
      chosen[edge.from / 2 - 1] = true;
    }
  }
  return chosen;
}

}  // namespace limpid
