// Plans, runs and prints the nodes of a graph.
#include <limpid/ops/functions/creation.h>
#include "core/check.h"
#include "core/comma_list.h"
#include "interop/pt2/model.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

void for_each_slot(const Operand& operand, detail::FunctionRef<void(Slot)> visit) {
  if (operand.kind == Operand::Value) visit(operand.slot);
  for (const Operand& item : operand.items) for_each_slot(item, visit);
}

Argument value_of(const Operand& operand, const Arguments& frame) {
  const auto gather = [&]<class List>(List list) {
    for (const Operand& item : operand.items) {
      list.push_back((item.kind == Operand::Value ? frame[item.slot] : item.constant)
                         .template to<std::decay_t<decltype(list[0])>>());
    }
    return list;
  };
  switch (operand.kind) {
    case Operand::Value: return frame[operand.slot];
    case Operand::Integers: return gather(Dims());
    case Operand::Floats: return gather(std::vector<double>());
    case Operand::Tensors: return gather(std::vector<Tensor>());
    default: return operand.constant;
  }
}

bool is_alias(const Tensor& result, const Arguments& operands) {
  return std::ranges::any_of(operands, [&](const Argument& operand) {
    const Tensor* tensor = std::get_if<Tensor>(&operand.value());
    return tensor != nullptr && tensor->is_alias_of(result);
  });
}

void store(const Body::Value& declared, Argument value, const Arguments& operands, Argument& slot) {
  if (const Tensor* tensor = std::get_if<Tensor>(&value.value())) {
    if (declared.is_number) {
      value = tensor->item();
    } else if (!declared.order.empty() && !is_alias(*tensor, operands)) {
      value = laid_out(*tensor, declared.order);
    }
  }
  slot = std::move(value);
}

void run(const Body& body, const Node& node, Arguments& frame, Arguments& operands) {
  for (const Operand& operand : node.operands) operands.push_back(value_of(operand, frame));
  Arguments results = node.function(operands);
  require(node.results.empty() || results.size() <= node.results.size(),
          "expected {} results of {}, got {}", node.results.size(), node.name, results.size());
  for (std::size_t i = 0; i < node.results.size(); ++i) {
    const Body::Value& declared = body.values[node.results[i]];
    if (!declared.is_read) continue;
    require(i < results.size(), "expected {} results of {}, got {}", node.results.size(), node.name,
            results.size());
    store(declared, std::move(results[i]), operands, frame[node.results[i]]);
  }
  operands.clear();
  for (const Slot slot : node.released) frame[slot] = {};
}

std::string spelt(const Operand& operand, const Body& body) {
  if (operand.kind == Operand::Constant) return operand.constant.str();
  if (operand.kind == Operand::Value) return body.values[operand.slot].name;
  return "[" + comma_list(operand.items, [&](const Operand& item) { return spelt(item, body); }) +
         "]";
}

}  // namespace

Tensor as_tensor(const Argument& value) {
  const Scalar* number = std::get_if<Scalar>(&value.value());
  return number != nullptr ? full({}, *number, TensorOptions(number->dtype()).device(call_device))
                           : value.to<Tensor>();
}

// PyTorch's attention gives [batch, head, length, width] laid out as [batch, length, head, width],
// so the export of `y.transpose(1, 2).contiguous().view(...)` has no copy in it. It is made here.
Tensor laid_out(const Tensor& tensor, const Dims& order) {
  if (order.empty() || tensor.dim() != std::ssize(order)) return tensor;
  Geometry permuted;
  Dims back = order;
  for (std::size_t d = 0; d < order.size(); ++d) {
    permuted.sizes.push_back(tensor.size(order[d]));
    permuted.strides.push_back(tensor.stride(order[d]));
    back[order[d]] = static_cast<int64_t>(d);
  }
  if (permuted.is_contiguous()) return tensor;
  if (std::ranges::is_sorted(order)) return tensor.contiguous();
  return tensor.permute(order).contiguous().permute(back);
}

void Body::plan() {
  std::vector<bool> needs_layout(values.size());
  const auto mark = [&](Slot slot) { needs_layout[slot] = true; };
  for (const Operand& output : outputs) {
    for_each_slot(output, [&](Slot slot) { values[slot].is_read = true; });
  }
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    const bool is_needed =
        std::ranges::any_of(node->results, [&](Slot slot) { return needs_layout[slot]; });
    const bool reads =
        node->strides == Node::Reads || (node->strides == Node::PassesOn && is_needed);
    for (const Operand& operand : node->operands) {
      for_each_slot(operand, [&](Slot slot) {
        if (!std::exchange(values[slot].is_read, true)) node->released.push_back(slot);
      });
      // A graph may view any of its operands.
      if (!node->bodies.empty() || (reads && &operand == node->operands.data()))
        for_each_slot(operand, mark);
    }
  }
  for (Slot slot = 0; slot < values.size(); ++slot) {
    if (!needs_layout[slot]) values[slot].order = {};
  }
}

Arguments Body::operator()(Arguments arguments) const {
  require(arguments.size() == inputs.size(), "expected {} operands for a graph, got {}",
          inputs.size(), arguments.size());
  Arguments frame(values.size()), operands;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    store({.is_number = values[inputs[i]].is_number}, std::move(arguments[i]), {},
          frame[inputs[i]]);
  }
  for (const Node& node : nodes) {
    try {
      run(*this, node, frame, operands);
    } catch (Error& error) {
      if (!error.is_located()) {
        error.locate(text("at `{}` in the .pt2 program",
                          node.results.empty() ? node.name : values[node.results[0]].name));
      }
      throw;
    }
  }
  for (const Operand& output : outputs) operands.push_back(value_of(output, frame));
  return operands;
}

std::string Body::str(int indent) const {
  const std::string margin(indent, ' ');
  const auto name = [&](Slot slot) { return values[slot].name; };
  const auto spell = [&](const Operand& operand) { return spelt(operand, *this); };
  std::string lines = text("{}graph({}):\n", margin, comma_list(inputs, name));
  for (const Node& node : nodes) {
    lines += text("{}  {}{}{}({})\n", margin, comma_list(node.results, name),
                  node.results.empty() ? "" : " = ", node.name, comma_list(node.operands, spell));
    for (const auto& body : node.bodies) lines += body->str(indent + 4);
  }
  return lines + text("{}  return {}\n", margin, comma_list(outputs, spell));
}

}  // namespace limpid::pt2
