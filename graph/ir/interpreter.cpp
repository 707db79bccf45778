// Runs a graph through the dispatcher, so that every key sees its calls.
#include "core/check.h"
#include "dispatch/handlers.h"
#include "dispatch/placement.h"
#include "graph/ir/call_ops.h"
#include "graph/ir/infer.h"

#include <algorithm>

namespace limpid {
namespace {

using ir::Node;
using ir::Value;

// A plain call of a subgraph is made here, so that the keys see the operators in it.
void evaluate(const Node& node, Results& operands, bool reuse, Results& results) {
  const auto* plain = node.as<ops::CallGraph>();
  const auto* region = node.as<ops::WithGradMode>();
  if (plain != nullptr || region != nullptr) {
    const AutoGradMode mode(region != nullptr ? region->enabled : GradMode::is_enabled());
    const Graph& body = plain != nullptr ? *plain->body : *region->body;
    results.append(body.run(
        {std::make_move_iterator(operands.begin()), std::make_move_iterator(operands.end())}));
    return;
  }
  Call call = node.call(operands);
  call.reuse = reuse && !operands.empty() && operands[0].defined() &&
               operands[0].impl()->keys() == 0 && detail::is_sole_handle(operands[0]);
  results = redispatch(call);
  for (const Tensor* written : call.written()) results.push_back(*written);
}

}  // namespace

std::vector<Tensor> Graph::run(std::vector<Tensor> inputs) const {
  std::vector<Tensor> tensors(id_limit());
  std::vector<std::uint32_t> uses_left(id_limit());
  const auto define = [&](const Value& value, Tensor tensor) {
    uses_left[value.id()] = value.uses().size();
    if (!value.uses().empty()) tensors[value.id()] = std::move(tensor);
  };
  const auto take = [&](const Value* value) {
    if (value == nullptr) return Tensor();
    return --uses_left[value->id()] == 0 ? std::move(tensors[value->id()]) : tensors[value->id()];
  };

  bool writes = false;
  Device device;
  for (const Node* node : nodes()) writes |= node->writes();
  with_op_name("run", [&] {
    require(inputs.size() == inputs_.size(), "expected {} inputs, got {}", inputs_.size(),
            inputs.size());
    for (const Value* input : inputs_) {
      Tensor& given = inputs[input->index()];
      if (input->uses().empty()) continue;
      require(given.dtype() == input->spec().dtype && given.sizes() == input->spec().sizes,
              "expected input {} to be a {}, got a {}", input->index(), input->spec(),
              given.spec());
      if (!device.is_meta())
        device = given.is_meta() ? kMeta : device.is_cpu() ? detail::storage_device(given) : device;
      define(*input, std::move(given));
    }
  });
  for (const Value* constant : constants_) define(*constant, constant->constant());

  std::optional<detail::OnDevice> there;
  if (!device.is_cpu()) there.emplace(device);
  // Reuse changes layouts, which writes depend on, and overwrites what autograd might save.
  const bool reuse =
      !writes && (!GradMode::is_enabled() || detail::thread_state.excluded.has(Key::Autograd));
  for (const Node* node : nodes()) {
    Results operands, results;
    for (const Value* operand : node->operands()) operands.push_back(take(operand));
    try {
      evaluate(*node, operands, reuse, results);
      require(results.size() == node->results().size(), "expected {} results, got {}",
              node->results().size(), results.size());
    } catch (Error& error) {
      ir::add_context(error, *node);
      throw;
    }
    for (const Value* result : node->results())
      define(*result, std::move(results[result->index()]));
  }
  std::vector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Value* output : outputs_) outputs.push_back(take(output));
  return outputs;
}

}  // namespace limpid
