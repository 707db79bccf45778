// What all passes share: logging, the verifier and recursion into subgraphs.
#include <limpid/graph/passes.h>
#include "core/check.h"
#include "core/log.h"

#include <cstdlib>

namespace limpid {
namespace {

bool verifies() {
#ifdef NDEBUG
  static const bool asked = std::getenv("LIMPID_VERIFY") != nullptr;
  return asked;
#else
  return true;
#endif
}

void show(std::string_view when, std::string_view name, const Graph& graph) {
  if (!logs::enabled(logs::Topic::Graph)) return;
  logs::print(logs::Topic::Graph, text("{} {}:\n{}", when, name, graph.str()));
}

}  // namespace

void run_pass(std::string_view name, const Pass& pass, Graph& graph) {
  if (!pass) throw Error(name, "expected a pass, got an empty function");
  show("before", name, graph);
  pass(graph);
  graph.update_meta();
  show("after", name, graph);
  if (verifies()) graph.verify();
}

void rewrite_subgraphs(Graph& graph, const Pass& pass) {
  for (ir::Node* node : graph.nodes()) {
    std::vector<Subgraph> subgraphs = node->subgraphs();
    if (subgraphs.empty()) continue;
    for (Subgraph& subgraph : subgraphs) {
      Graph copy = *subgraph;
      pass(copy);
      copy.update_meta();
      subgraph = std::make_shared<const Graph>(std::move(copy));
    }
    graph.set_subgraphs(node, subgraphs);
  }
  graph.update_meta();
}

}  // namespace limpid
