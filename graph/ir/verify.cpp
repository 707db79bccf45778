// Checks a graph against the invariants in graph.h.
#include <limpid/graph/graph.h>
#include "core/check.h"
#include "graph/ir/infer.h"

#include <algorithm>
#include <unordered_set>

namespace limpid {
namespace {

using ir::Node;
using ir::Value;

class Verifier {
 public:
  explicit Verifier(const Graph& graph)
      : graph_(graph), defined_(graph.id_limit()), uses_(graph.id_limit()) {}

  void run() {
    for (const Value* input : graph_.inputs()) define(*input);
    for (const Value* constant : graph_.constants()) {
      define(*constant);
      constant_storages_.insert(&constant->meta().impl()->storage());
    }
    for (const Node* node : graph_.nodes()) {
      try {
        check(*node);
      } catch (const Error& error) {
        fail("{}, at {}{}", error.what(), node->name(),
             node->label ? text(" in `{}`", *node->label) : "");
      }
    }
    for (const Value* output : graph_.outputs()) use(output);
    for (const Value* value : defined_) {
      if (value == nullptr) continue;
      require(value->uses().size() == uses_[value->id()], "a value's list of uses is out of step");
      for (const ir::Use& each : value->uses()) {
        const ir::Values users = each.node != nullptr ? each.node->operands() : graph_.outputs();
        require(users[each.index] == value, "a value's list of uses is out of step");
      }
    }
  }

 private:
  void define(const Value& value) {
    defined_[value.id()] = &value;
    storages_.insert(&value.meta().impl()->storage());
  }

  void use(const Value* value) {
    if (value == nullptr) return;
    require(value->id() < defined_.size() && defined_[value->id()] == value,
            "a value is used before it is made, or belongs to another graph");
    ++uses_[value->id()];
  }

  void check(const Node& node) {
    for (const Value* operand : node.operands()) use(operand);
    for (const Subgraph& subgraph : node.subgraphs()) Verifier(*subgraph).run();
    const Results metas = ir::infer(node.bound(), node.form(), node.operands());
    require(metas.size() == node.results().size(), "expected {} results, got {}", metas.size(),
            node.results().size());
    for (const Value* result : node.results()) {
      const Tensor& meta = metas[result->index()];
      const detail::Storage* storage = &result->meta().impl()->storage();
      const bool is_alias = ir::aliases_any(meta, node.operands());
      require(meta.spec() == result->spec() &&
                  (is_alias ? meta.is_alias_of(result->meta()) : !storages_.contains(storage)),
              "a result's Meta tensor is out of date; call update_meta");
      require(!node.writes() || !constant_storages_.contains(storage), "a constant is written");
      define(*result);
    }
  }

  const Graph& graph_;
  std::vector<const Value*> defined_;
  std::vector<std::size_t> uses_;
  std::unordered_set<const detail::Storage*> storages_, constant_storages_;
};

}  // namespace

void Graph::verify() const {
  with_op_name("verify", [&] { Verifier(*this).run(); });
}

}  // namespace limpid
