// Updates the values' Meta tensors after edits, in time proportional to what changes.
#include <limpid/graph/graph.h>
#include "core/check.h"
#include "dispatch/forms.h"
#include "dispatch/handlers.h"
#include "graph/ir/call_ops.h"
#include "graph/ir/control_ops.h"
#include "graph/ir/infer.h"

#include <algorithm>

namespace limpid {

using ir::Node;
using ir::Value;

namespace {

// An edit or a file may contain anything, and shape rules assume that the schema is met.
void require_schema(const Operator& op, Form form, ir::Values operands) {
  require(op.shape != nullptr || op.view != nullptr,
          "expected an operator with a shape rule, got a composite");
  const bool is_view = op.has(kView);
  require(form == Form::Fresh || form == (is_view ? Form::View : Form::InPlace),
          "a graph holds no call of this form");
  require(!op.has(kAddressesStorage) && !(is_view && op.writes_operands),
          "a graph holds nothing that depends on a storage; use window");
  op.schema.require_operands(operands.size());
  require(
      form != Form::InPlace || op.writes_operands || (!operands.empty() && operands[0] != nullptr),
      "expected an operand to write");
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != nullptr) continue;
    const Schema::Parameter& parameter = op.schema.parameter_of(i, operands.size());
    require(parameter.is_optional, "expected a value for `{}`", parameter.name);
  }
}

// What a node passes to its subgraphs, in order. Empty for a user's operator, which does not say.
Specs passed_by(const Node& node) {
  const auto* scan = node.as<ops::Scan>();
  const bool is_cond = node.as<ops::Cond>() != nullptr;
  Specs passed;
  if (scan == nullptr && !is_cond && node.as<ops::WhileLoop>() == nullptr &&
      node.as<ops::WhileLoopBackward>() == nullptr && node.as<ops::CallGraph>() == nullptr &&
      node.as<ops::WithGradMode>() == nullptr) {
    return passed;
  }
  for (int64_t i = is_cond ? 1 : 0; i < std::ssize(node.operands()) && node.operand(i) != nullptr;
       ++i) {
    const bool has_rows =
        scan != nullptr && i >= scan->carried && i - scan->carried < scan->scanned;
    const Spec& spec = node.operand(i)->spec();
    passed.emplace_back(spec.sizes.slice(has_rows ? 1 : 0), spec.dtype);
  }
  return passed;
}

}  // namespace

Results ir::infer(const BoundOp& op, Form form, Values operands) {
  return with_op_name(op.op().name(form), [&] {
    require_schema(op.op(), form, operands);
    Results metas;
    for (const Value* operand : operands)
      metas.push_back(operand != nullptr ? operand->meta() : Tensor());
    const Call call{.op = &op.op(),
                    .attributes = op.attributes(),
                    .operands = metas,
                    .form = form,
                    .on_values = true};
    Results results = detail::run_on_meta(call);
    for (const Tensor* written : call.written()) results.push_back(*written);
    return results;
  });
}

bool ir::aliases_any(const Tensor& meta, Values values) {
  return std::ranges::any_of(values, [&](const Value* value) {
    return value != nullptr && value->meta().is_alias_of(meta);
  });
}

void Graph::mark(Node* node) {
  if (!std::exchange(node->dirty_, true)) marked_.push_back(node);
}

void Graph::mark_users(const Value& value) {
  for (const ir::Use& use : value.uses_) {
    if (use.node != nullptr) mark(use.node);
  }
}

// A subgraph accepts any layout, so only a change of sizes or dtypes affects it. It may be shared,
// so a copy is edited.
std::size_t Graph::update_subgraphs(Node& node) {
  const Specs passed = passed_by(node);
  std::vector<Subgraph> subgraphs = node.subgraphs();
  std::size_t recomputed = 0;
  const auto is_outdated = [&](const Value* input) {
    const Spec &spec = input->spec(),
               &given = input->index() < passed.size() ? passed[input->index()] : spec;
    return given.sizes != spec.sizes || given.dtype != spec.dtype;
  };
  for (Subgraph& subgraph : subgraphs) {
    if (subgraph == nullptr || std::ranges::none_of(subgraph->inputs(), is_outdated)) continue;
    Graph copy = *subgraph;
    for (Value* input : copy.inputs_) {
      if (!is_outdated(input)) continue;
      input->meta_ = detail::make_meta(passed[input->index()]);
      copy.mark_users(*input);
    }
    recomputed += copy.update_meta();
    subgraph = std::make_shared<const Graph>(std::move(copy));
    set_subgraphs(&node, subgraphs);
  }
  return recomputed;
}

void Graph::recompute(Node& node) {
  const Results metas = ir::infer(node.op_, node.form_, node.operands_);
  require(metas.size() == node.results_.size(), "expected {} results, got {}", node.results_.size(),
          metas.size());
  for (Value* result : node.results_) {
    const Tensor& meta = metas[result->index_];
    const bool owns = !ir::aliases_any(meta, node.operands_);
    // A fresh storage that stays fresh keeps its identity, so its users need no update.
    const bool same_storage = owns ? result->owns_storage_ : meta.is_alias_of(result->meta_);
    result->owns_storage_ = owns;
    if (same_storage && meta.spec() == result->spec()) continue;
    result->meta_ = meta;
    mark_users(*result);
  }
}

std::size_t Graph::update_meta() {
  std::erase_if(marked_, [](const Node* node) { return !node->dirty_; });
  for (const Node* node : std::exchange(erased_, {})) delete node;
  const auto later = [](const Node* a, const Node* b) { return b->precedes(*a); };
  std::ranges::make_heap(marked_, later);
  std::size_t recomputed = 0;
  for (; !marked_.empty(); ++recomputed) {
    Node& node = *marked_.front();
    std::size_t heap = marked_.size();
    try {
      if (node.op().has(kHigherOrder)) recomputed += update_subgraphs(node);
      recompute(node);
    } catch (Error& error) {
      ir::add_context(error, node);
      throw;
    }
    while (heap < marked_.size()) std::push_heap(marked_.begin(), marked_.begin() + ++heap, later);
    require(marked_.front() == &node, "a value is used before it is made");
    std::ranges::pop_heap(marked_, later);
    marked_.pop_back();
    node.dirty_ = false;
  }
  return recomputed;
}

}  // namespace limpid
