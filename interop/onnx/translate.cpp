#include "interop/onnx/translate.h"

#include "core/check.h"
#include "graph/passes/decomposition.h"
#include "graph/sizes/numbers.h"

#include <algorithm>

namespace limpid::to_onnx {
namespace {

using RuleTable = std::map<std::string_view, const Rule*>;

RuleTable gather_rules() {
  RuleTable table;
  for (const Rules rules : {control_rules(), image_rules(), index_rules(), layer_rules(),
                            layout_rules(), pointwise_rules(), reduction_rules()}) {
    for (const Rule& rule : rules) {
      for (std::size_t start = 0, end = 0; start < rule.names.size(); start = end + 1) {
        end = std::min(rule.names.find(' ', start), rule.names.size());
        table.emplace(rule.names.substr(start, end - start), &rule);
      }
    }
  }
  return table;
}

bool are_empty(ir::Values values) {
  return std::ranges::all_of(values, [](auto* each) { return !each || each->spec().numel() == 0; });
}

// A slice may be empty at some sizes only, as a cache is at first, and be joined to more.
bool is_left_out(Builder& builder, const ir::Node& node, bool is_empty) {
  const std::string_view name = node.op().schema.name;
  return name == "slice.Tensor" || name == "cat" ? builder.always(is_empty) : is_empty;
}

// A sum over no rows is a zero for each column, however many the dynamic sizes make those.
Value constant_of(Builder& builder, const Tensor& tensor) {
  if (builder.are_steady(tensor.sizes())) return builder.constant(tensor);
  const std::vector<Scalar> elements = sizes::elements_of(tensor);
  const Scalar first = elements.empty() ? Scalar(0) : elements[0];
  return std::ranges::count(elements, first) == std::ssize(elements)
             ? filled(builder, tensor.sizes(), first, tensor.dtype())
             : builder.constant(tensor);
}

Values precompute(const Site& site) {
  Results operands;
  for (const Value& x : site.in)
    operands.push_back(x ? detail::allocate({x.sizes, x.dtype}) : Tensor());
  Call call = site.node.call(operands);
  call.form = Form::Fresh;
  Values results;
  for (const Tensor& result : dispatch(call)) results.push_back(constant_of(site.builder, result));
  return results;
}

Values apply_rule(const Site& site) {
  const ir::Node& node = site.node;
  const Rule* rule = rule_for(node.op());
  require(rule != nullptr, "ONNX has no such operator; write it in terms of the built-in ones");
  if (rule->refusal != nullptr) throw Error(rule->refusal);
  const bool calls_graphs = node.op().has(kHigherOrder);
  if (!calls_graphs && !site.in.empty() &&
      is_left_out(site.builder, node, are_empty(node.operands())))
    return precompute(site);
  return rule->one != nullptr ? Values{rule->one(site)} : rule->all(site);
}

Values translate_node(Builder& builder, const ir::Node& node, Values operands) {
  const bool is_trivial = is_left_out(builder, node, are_empty(node.results()));
  Values results = is_trivial
                       ? Values(node.results().size())
                       : apply_rule({builder, node, std::move(operands), node.result()->spec()});
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Spec& spec = node.result(i)->spec();
    results[i] = is_left_out(builder, node, spec.numel() == 0)
                     ? filled(builder, spec.sizes, 0, spec.dtype)
                     : reshape(cast(results[i], spec.dtype), spec.sizes);
  }
  return results;
}

}  // namespace

Argument Site::attribute(std::string_view name) const { return node.attribute(name); }

bool Site::has_changing_numbers() const {
  if (!builder.has_dynamic_sizes()) return false;
  sizes::Digest digest;
  for (const Argument& each : node.op().encode(node.bound().attributes())) {
    if (const auto* number = std::get_if<Scalar>(&each.value())) digest.add(*number);
  }
  return !builder.is_steady(digest.value);
}

int64_t Site::axis() const { return wrap_dim(attribute("dim").to<int64_t>(), in[0].rank()); }

Value precomputed(const Site& site) { return precompute(site)[0]; }

Values decomposed(const Site& site) {
  Values present = site.in;
  std::erase_if(present, [](const Value& operand) { return !operand; });
  const bool for_any_numbers = site.node.op().has(kPointwise) && site.has_changing_numbers();
  return translate(site.builder, ir::decomposition_of(site.node, for_any_numbers), present);
}

const Rule* rule_for(const Operator& op) {
  static const RuleTable table = gather_rules();
  const auto found = table.find(op.schema.name);
  if (found != table.end()) return found->second;
  static constexpr Rule kDecomposed("", decomposed);
  return op.decompose != nullptr ? &kDecomposed : nullptr;
}

Values translate(Builder& builder, const Graph& graph, const Values& inputs) {
  Values table(graph.id_limit());
  const auto look_up = [&](ir::Values values) {
    Values found;
    for (const ir::Value* value : values) found.push_back(value ? table[value->id()] : Value());
    return found;
  };
  for (const ir::Value* input : graph.inputs()) table[input->id()] = inputs[input->index()];
  for (const ir::Value* each : graph.constants())
    table[each->id()] = builder.constant(each->constant());

  const std::string outer_scope = builder.scope;
  int64_t position = 0;
  for (const ir::Node* node : graph.nodes()) {
    ++position;
    builder.scope = node->label ? *node->label + "/" : outer_scope;
    try {
      const Values results = translate_node(builder, *node, look_up(node->operands()));
      for (std::size_t i = 0; i < results.size(); ++i) table[node->result(i)->id()] = results[i];
    } catch (Error& error) {
      if (node->op().has(kHigherOrder)) throw;
      error.set_op_name(node->op().schema.name);
      error.locate(node->label ? text("in `{}`", *node->label)
                               : text("in node {} of {}; a LabelGuard would name it", position,
                                      graph.size()));
      throw;
    }
  }
  builder.scope = outer_scope;
  return look_up(graph.outputs());
}

}  // namespace limpid::to_onnx
