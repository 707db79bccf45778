#include "graph/capture/graph_builder.h"

#include "core/check.h"

namespace limpid::detail {

thread_local std::shared_ptr<const std::string> current_label;

Results GraphBuilder::intercept(const Call& call) {
  if (call.op->has(kDataDependent)) return redispatch(call);  // Meta throws the error.
  SmallVector<ir::Value*, 4> operands;
  for (const Tensor& operand : call.operands) operands.push_back(find(operand));
  ir::Node* node = graph.insert(call.bound(), call.form, operands);
  node->label = current_label;
  node->grad_enabled = GradMode::is_enabled();
  Results results;
  for (ir::Value* result : node->results()) results.push_back(admit(result));
  return results;
}

const Tensor& GraphBuilder::admit(ir::Value* value) {
  values_.emplace(value->meta().impl(), value);
  return value->meta();
}

ir::Value* GraphBuilder::find(const Tensor& tensor) const {
  if (!tensor.defined()) return nullptr;
  const auto found = values_.find(tensor.impl());
  require(found != values_.end(),
          "a tensor reached the graph that is none of its values; in a capture, exclude no keys, "
          "and let a Mode use only the tensors that it is given");
  return found->second;
}

}  // namespace limpid::detail
