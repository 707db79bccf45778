// What DeviceBackend provides, and its defaults.
#include <limpid/graph/graph.h>
#include "core/check.h"
#include "dispatch/forms.h"
#include "graph/device/port.h"

#include <algorithm>

namespace limpid {
namespace {

using devices::handle_of;

// A device that fails must leave the inputs as they were, so only the last node may overwrite one.
std::vector<Tensor> interpret(DeviceBackend& backend, const Graph& graph,
                              const std::vector<Tensor>& inputs) {
  std::vector<Tensor> values(graph.id_limit());
  std::vector<std::size_t> uses_left(graph.id_limit());
  std::vector<bool> is_donated(graph.id_limit());
  const auto define = [&](const ir::Value& value, const Tensor& tensor, bool donated) {
    uses_left[value.id()] = value.uses().size();
    is_donated[value.id()] = donated;
    if (!value.uses().empty()) values[value.id()] = tensor;
  };
  for (const ir::Value* input : graph.inputs()) {
    const Tensor& given = inputs[input->index()];
    define(*input, given, std::exchange(handle_of(given)->is_donated, false));
  }

  for (const ir::Node* node : graph.nodes()) {
    Results operands;
    for (const ir::Value* operand : node->operands()) {
      operands.push_back(operand != nullptr ? values[operand->id()] : Tensor());
      if (operand == nullptr || --uses_left[operand->id()] > 0) continue;
      values[operand->id()] = Tensor();
      handle_of(operands.back())->is_donated = is_donated[operand->id()] &&
                                               std::ranges::count(node->operands(), operand) == 1 &&
                                               (!operand->is_input() || node == graph.last());
    }
    Specs specs;
    for (const ir::Value* result : node->results())
      specs.emplace_back(result->spec().sizes, result->spec().dtype);
    with_op_name(node->name().c_str(), [&] {
      const Results results = backend.run(node->call(operands), specs);
      require(results.size() == specs.size(), "expected {} results, got {}", specs.size(),
              results.size());
      for (std::size_t i = 0; i < specs.size(); ++i) {
        devices::require_value(backend, results[i], specs[i]);
        define(*node->result(i), backend.make_value(specs[i], handle_of(results[i])->buffer), true);
      }
    });
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs().size());
  for (const ir::Value* output : graph.outputs()) outputs.push_back(values[output->id()]);
  return outputs;
}

}  // namespace

bool DeviceBackend::supports(const Call& call) const { return is_primitive(call); }

Results DeviceBackend::run(const Call& /*call*/, std::span<const Spec> /*results*/) {
  throw Error("expected the backend to override run or compile");
}

DeviceBackend::Program DeviceBackend::compile(const Graph& graph, const Signature& /*signature*/) {
  return
      [this, &graph](const std::vector<Tensor>& inputs) { return interpret(*this, graph, inputs); };
}

Tensor DeviceBackend::make_value(const Spec& spec, Buffer buffer) const {
  if (!device_.is_external()) throw Error("make_value", "expected a backend that is registered");
  const Spec dense(spec.sizes, spec.dtype);
  // With the Meta key, an operator that is called on it by mistake touches nothing.
  auto storage =
      detail::make_ref<detail::Storage>(device_, dense.storage_bytes(), KeySet(Key::Meta).bits(),
                                        detail::make_ref<devices::Handle>(std::move(buffer)));
  return Tensor(detail::make_ref<detail::TensorImpl>(dense, std::move(storage)));
}

const DeviceBackend::Buffer& DeviceBackend::buffer_of(const Tensor& value) {
  const devices::Handle* handle = handle_of(value);
  if (handle == nullptr)
    throw Error("buffer_of", "expected a value that limpid gave to the backend");
  return handle->buffer;
}

bool DeviceBackend::may_overwrite(const Tensor& value) {
  const devices::Handle* handle = handle_of(value);
  return handle != nullptr && handle->is_donated && handle->buffer.use_count() == 1;
}

}  // namespace limpid
