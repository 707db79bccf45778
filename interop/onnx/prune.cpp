// Drops what no output needs, such as the values that a program saves for its backward pass.
#include "interop/onnx/model.h"

#include <algorithm>
#include <unordered_map>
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

using Names = std::unordered_map<std::string, std::string>;

void rename(Block& block, const Names& names) {
  const auto rename_all = [&](Values& values) {
    for (Value& value : values) {
      if (const auto found = names.find(value.name); found != names.end())
        value.name = found->second;
    }
  };
  rename_all(block.outputs);
  for (Node& node : block.nodes) {
    rename_all(node.inputs);
    rename_all(node.outputs);
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<Block>>(&attribute.value))
        rename(**inner, names);
    }
  }
}

// An Identity that only names an output gives way to its producer. ONNX Runtime would do that too,
// but may then lose track of the value's other readers, and refuse the model.
void name_outputs_directly(Block& block) {
  std::unordered_set<std::string> outputs, made;
  for (const Value& output : block.outputs) outputs.insert(output.name);
  Names names;
  std::erase_if(block.nodes, [&](const Node& node) {
    if (node.type != "Identity" || !outputs.contains(node.outputs[0].name)) {
      for (const Value& value : node.outputs) made.insert(value.name);
      return false;
    }
    return made.contains(node.inputs[0].name) && !outputs.contains(node.inputs[0].name) &&
           names.emplace(node.inputs[0].name, node.outputs[0].name).second;
  });
  rename(block, names);
}

}  // namespace

void prune(Model& model) {
  name_outputs_directly(model.main);
  std::unordered_set<std::string> needed;
  prune(model.main, needed);
  std::erase_if(model.main.inputs, [&](const Value& input) {
    return model.initializers.contains(input.name) && !needed.contains(input.name);
  });
  std::erase_if(model.initializers, [&](const auto& each) { return !needed.contains(each.first); });
}

}  // namespace limpid::to_onnx
