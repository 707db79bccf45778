// Drops what no output needs, such as the values that a program saves for its backward pass.
#include "interop/onnx/model.h"

#include <algorithm>
#include <unordered_set>

namespace limpid::to_onnx {
namespace {

void prune(Block& block, std::unordered_set<std::string>& needed) {
  const auto is_needed = [&](const Value& value) { return needed.contains(value.name); };
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, is_needed);
  };
  for (const Value& output : block.outputs) needed.insert(output.name);
  for (std::size_t i = block.nodes.size(); i-- > 0;) {
    const Node& node = block.nodes[i];
    if (is_dead(node)) continue;
    for (const Value& input : node.inputs) needed.insert(input.name);
    for (const Attribute& attribute : node.attributes) {
      const auto* inner = std::get_if<std::shared_ptr<Block>>(&attribute.value);
      if (inner != nullptr) prune(**inner, needed);
    }
  }
  std::erase_if(block.nodes, is_dead);
}

}  // namespace

void prune(Model& model) {
  std::unordered_set<std::string> needed;
  prune(model.main, needed);
  std::erase_if(model.main.inputs, [&](const Value& input) {
    return model.initializers.contains(input.name) && !needed.contains(input.name);
  });
  std::erase_if(model.initializers, [&](const auto& each) { return !needed.contains(each.first); });
}

}  // namespace limpid::to_onnx
