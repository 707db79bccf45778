// A mode that takes every call down to the primitives, and has the CPU run those.
#pragma once

#include <limpid/dispatch/device.h>
#include <limpid/dispatch/mode.h>
#include <limpid/graph/passes.h>

#include <algorithm>
#include <set>

namespace limpid::test {

/// A graph of the one call, with an input for each operand that is present.
inline Graph graph_of(const Call& call) {
  Graph graph;
  std::vector<ir::Value*> operands;
  for (const Tensor& x : call.operands) {
    operands.push_back(x.defined() ? graph.add_input(Spec(x.sizes(), x.dtype())) : nullptr);
  }
  for (ir::Value* result : graph.insert(call.bound(), Form::Fresh, operands)->results()) {
    graph.add_output(result);
  }
  return graph;
}

/// It needs a guard above it that removes writes and views.
class PrimitivesOnly : public Mode {
 public:
  Results intercept(const Call& call) override {
    if (call.op->has(kDataDependent)) return redispatch(call);
    Graph graph = graph_of(call);
    const bool had_float64 = has_float64(graph.inputs()) || has_float64(graph.outputs());
    decompose(graph, is_primitive);
    graph.verify();
    for (const ir::Node* node : graph.nodes()) {
      Results metas;
      for (const ir::Value* x : node->operands()) metas.push_back(x ? x->meta() : Tensor());
      if (!is_primitive(node->call(metas))) left.insert(node->name());
      if (!had_float64 && has_float64(node->results())) left.insert("float64 in " + call.name());
    }
    std::vector<Tensor> inputs(call.operands.begin(), call.operands.end());
    std::erase_if(inputs, [](const Tensor& x) { return !x.defined(); });
    Results results;
    results.append(graph.run(inputs));
    return results;
  }

  /// The calls that did not come down to primitives.
  std::set<std::string> left;

 private:
  static bool has_float64(ir::Values values) {
    return std::ranges::any_of(values, [](auto* x) { return x->spec().dtype == kFloat64; });
  }
};

}  // namespace limpid::test
