#include "graph/passes/decomposition.h"

#include <limpid/dispatch/mode.h>

#include <unordered_map>

namespace limpid::ir {
namespace {

// Adds each call to the graph, and returns the new node's Meta tensors.
class Recorder final : public Mode {
 public:
  Results intercept(const Call& call) override {
    std::vector<Value*> operands;
    operands.reserve(call.operands.size());
    for (const Tensor& operand : call.operands) operands.push_back(value_of(operand));
    Results results;
    for (Value* result : graph.insert(call.bound(), call.form, operands)->results())
      results.push_back(admit(result));
    return results;
  }

  const Tensor& admit(Value* value) {
    return values_.emplace(value->meta().impl(), value).first->second->meta();
  }

  // A tensor that no call made is a literal.
  Value* value_of(const Tensor& tensor) {
    if (!tensor.defined()) return nullptr;
    const auto found = values_.find(tensor.impl());
    return found != values_.end() ? found->second : graph.add_constant(tensor);
  }

  Graph graph;

 private:
  std::unordered_map<const detail::TensorImpl*, Value*> values_;
};

}  // namespace

Graph decomposition_of(const Node& node) {
  const detail::Setting<detail::ThreadState> isolated(detail::thread_state, {.included = KeySet()});
  Recorder recorder;
  Results operands;
  for (const Value* operand : node.operands())
    operands.push_back(operand ? recorder.admit(recorder.graph.add_input(operand->spec()))
                               : Tensor());
  for (const Tensor& result : node.op().decompose(node.bound().attributes(), operands))
    recorder.graph.add_output(recorder.value_of(result));
  return std::move(recorder.graph);
}

}  // namespace limpid::ir
