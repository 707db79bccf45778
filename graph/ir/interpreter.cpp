// Runs a graph through the dispatcher, so that every key sees its calls.
#include "graph/ir/interpreter.h"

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
void evaluate(const Node& node, Results& operands, bool reuse, const ir::Variation* variation,
              Results& results) {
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
  if (variation != nullptr) variation->adjust(node, call);
  results = redispatch(call);
  for (const Tensor* written : call.written()) results.push_back(*written);
}

}  // namespace

std::vector<Tensor> Graph::run(std::vector<Tensor> inputs) const {
  return ir::run(*this, std::move(inputs), nullptr);
}

std::vector<Tensor> ir::run(const Graph& graph, std::vector<Tensor> inputs,
                            const Variation* variation) {
  std::vector<Tensor> tensors(graph.id_limit());
  std::vector<std::uint32_t> uses_left(graph.id_limit());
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
  for (const Node* node : graph.nodes()) writes |= node->writes();
  with_op_name("run", [&] {
    require(inputs.size() == graph.inputs().size(), "expected {} inputs, got {}",
            graph.inputs().size(), inputs.size());
    for (const Value* input : graph.inputs()) {
      Tensor& given = inputs[input->index()];
      if (input->uses().empty()) continue;
      require(given.dtype() == input->spec().dtype &&
                  (variation != nullptr || given.sizes() == input->spec().sizes),
              "expected input {} to be a {}, got a {}", input->index(), input->spec(),
              given.spec());
      if (!device.is_meta())
        device = given.is_meta() ? kMeta : device.is_cpu() ? detail::storage_device(given) : device;
      define(*input, std::move(given));
    }
  });
  for (std::size_t i = 0; const Value* constant : graph.constants())
    define(*constant, variation != nullptr ? variation->constants[i++] : constant->constant());

  std::optional<detail::OnDevice> there;
  if (!device.is_cpu()) there.emplace(device);
  // Reuse changes layouts, which writes depend on, and overwrites what autograd might save.
  const bool reuse =
      !writes && (!GradMode::is_enabled() || detail::thread_state.excluded.has(Key::Autograd));
  for (const Node* node : graph.nodes()) {
    Results operands, results;
    for (const Value* operand : node->operands()) operands.push_back(take(operand));
    try {
      evaluate(*node, operands, reuse, variation, results);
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
  outputs.reserve(graph.outputs().size());
  for (const Value* output : graph.outputs()) outputs.push_back(take(output));
  return outputs;
}

}  // namespace limpid
