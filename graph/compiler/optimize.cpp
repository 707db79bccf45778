#include "graph/compiler/optimize.h"

#include <limpid/graph/passes.h>
#include <limpid/ops/copies.h>
#include <limpid/ops/matmul.h>
#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/passes/decomposition.h"
#include "graph/passes/storages.h"
#include "ops/views/views.h"

namespace limpid::detail {
namespace {

// In a pure graph a copy can be replaced by its source. Reinplacing and the write-back add back the
// copies that are needed. `contiguous` is kept, as a layout hint.
void drop_copies(Graph& graph) {
  rewrite_subgraphs(graph, drop_copies);
  const ir::StorageSet returned = ir::storages_of(graph.outputs());
  for (ir::Node* node : graph.nodes()) {
    if (node->form() != Form::Fresh || node->changing || ir::any_lies_in(node->results(), returned))
      continue;
    if (node->as<ops::Clone>() != nullptr) {
      graph.replace_uses(node->result(), node->operand(0));
      graph.erase(node);
    } else if (node->op().has(kView) &&
               (node->as<ops::Alias>() == nullptr || node->operand(0)->meta().is_contiguous())) {
      graph.set_call(node, node->bound(), Form::View);
    }
  }
}

// The executor fuses what follows a product of two matrices, and a view of the weight is free.
void open_linear(Graph& graph) {
  rewrite_subgraphs(graph, open_linear);
  for (ir::Node* node : graph.nodes()) {
    if (node->as<ops::Linear>() == nullptr) continue;
    Graph steps = ir::decomposition_of(*node);
    for (ir::Node* step : steps.nodes()) {
      if (step->op().has(kView)) steps.set_call(step, step->bound(), Form::View);
      step->label = node->label;
      step->grad_enabled = node->grad_enabled;
    }
    const ir::Values present = node->operands().first(steps.inputs().size());
    graph.replace_uses(node->result(), graph.splice(steps, present, node)[0]);
    graph.erase(node);
  }
}

// A product that is larger than its operands waits for the pointwise operators that use it, and is
// then fused with them. So a small batch's gradient of a weight meets the optimiser in the cache.
void delay_products(Graph& graph) {
  std::vector<ir::Node*> products;  // Listed first, or a walk would meet each again after its move.
  for (ir::Node* node : graph.nodes()) {
    if (node->as<ops::Matmul>() != nullptr) products.push_back(node);
  }
  for (ir::Node* node : products) {
    const ir::Value* result = node->result();
    ir::Node* user = nullptr;
    for (const ir::Use& use : result->uses()) {
      if (use.node != nullptr && (user == nullptr || use.node->precedes(*user))) user = use.node;
    }
    if (user == nullptr || !user->op().has(kPointwise) ||
        ir::bytes_of(node->operand(0)) + ir::bytes_of(node->operand(1)) >
            ir::bytes_of(result) / 2) {
      continue;
    }
    // In m * 0.9 + gradient, it must not come between the two.
    const auto is_later = [&](const ir::Use& use) {
      return use.node != nullptr && !use.node->precedes(*user);
    };
    for (ir::Node* before = user->previous(); before->op().has(kPointwise);
         before = before->previous()) {
      if (before->result()->meta().numel() == 1) continue;
      if (before->result()->spec().sizes != result->spec().sizes ||
          std::ranges::none_of(before->result()->uses(), is_later))
        break;
      user = before;
    }
    graph.move(node, user);
  }
}

// A write-back copies anyway.
void drop_copies_before(Graph& graph, std::span<const ir::Destination> destinations) {
  for (const ir::Destination& each : destinations) {
    const ir::Node* last = graph.outputs()[each.output]->producer();
    if (last != nullptr && last->as<ops::Clone>() != nullptr)
      graph.set_output(each.output, last->operand(0));
  }
}

void copy_views(Graph& graph) {
  rewrite_subgraphs(graph, copy_views);
  for (ir::Node* node : graph.nodes()) {
    if (node->form() == Form::View) graph.set_call(node, node->bound(), Form::Fresh);
  }
}

// A backend may reuse its buffers, and a saved value or a gradient must survive that.
Tensor unshared(Tensor result, Operands inputs) {
  if (!result.defined()) return result;
  const auto is_input = [&](const Tensor& input) {
    return input.defined() && input.is_alias_of(result);
  };
  return is_sole_handle(result) || std::ranges::any_of(inputs, is_input) ? result : result.clone();
}

void simplify(Graph& graph, const CompileOptions& options) {
  run_pass("remove_dead_code", remove_dead_code, graph);
  if (!options.simplify) return;
  run_pass("merge_common_subexpressions", merge_common_subexpressions, graph);
  run_pass("fold_constants", fold_constants, graph);
}

}  // namespace

void optimize(Graph& graph, std::span<const ir::Destination> destinations,
              const CompileOptions& options) {
  run_pass("open_linear", open_linear, graph);
  if (options.simplify) {
    drop_copies_before(graph, destinations);
    run_pass("drop_copies", drop_copies, graph);
  }
  simplify(graph, options);
  if (options.fuse) run_pass("delay_products", delay_products, graph);
}

std::function<void(Operands, Results&)> hand_to_backend(Graph& graph,
                                                        const CompileOptions& options) {
  if (options.remove == Remove::MutationsAndViews) run_pass("copy_views", copy_views, graph);
  simplify(graph, options);
  const auto run = options.backend(graph);
  if (!run) throw Error("compile", "expected a function from the backend, got an empty one");
  return [&graph, run](Operands inputs, Results& outputs) {
    const auto matches = [](const Tensor& given, const ir::Value* wanted) {
      return wanted == nullptr ? !given.defined()
                               : given.defined() && given.dtype() == wanted->spec().dtype &&
                                     given.sizes() == wanted->spec().sizes;
    };
    std::vector<Tensor> results = run({inputs.begin(), inputs.end()});
    if (!std::ranges::equal(results, graph.outputs(), matches)) {
      throw Error(
          "compile",
          text("expected the backend to give the graph's {} outputs with their sizes and dtypes",
               graph.outputs().size()));
    }
    for (Tensor& result : results) outputs.push_back(unshared(std::move(result), inputs));
  };
}

}  // namespace limpid::detail
