// Binds a node to an operator of the registry, by the names of its arguments.
#include <limpid/dispatch/registry.h>
#include <limpid/ops/functions/creation.h>
#include "core/check.h"
#include "interop/pt2/binding.h"
#include "ops/composite.h"
#include "ops/creation/factories.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

using Names = std::initializer_list<std::string_view>;

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

// "add_.Tensor" gives "add_".
std::string_view stem(std::string_view name) { return name.substr(0, name.find('.')); }

// What says where or how to compute, and changes no value. Body restores a layout that matters.
bool may_be_dropped(const Operand& operand) {
  if (operand.kind == Operand::Constant && operand.constant.is_none()) return true;
  if (is_among(operand.name, {"half_to_float", "scale_grad_by_freq"}))
    return operand.constant == false;
  return is_among(operand.name,
                  {"device", "layout", "pin_memory", "non_blocking", "memory_format",
                   "cudnn_enable", "cudnn_enabled", "implicit", "sparse", "sparse_grad"});
}

bool is_number(const Operand& operand) {
  return operand.is_number || std::holds_alternative<Scalar>(operand.constant.value());
}

bool is_tensor(const Operand& operand) {
  return operand.kind == Operand::Value
             ? !operand.is_number
             : operand.kind == Operand::Tensors && !operand.items.empty();
}

// Whether the schema has a parameter of the right kind for each operand, and needs no others.
bool takes(const Schema& schema, const std::vector<Operand>& operands) {
  const auto has_place = [&](const Operand& operand) {
    const auto place = std::ranges::find(schema.parameters, operand.name, &Schema::Parameter::name);
    if (place == schema.parameters.end()) return may_be_dropped(operand);
    return place->is_tensor ? !is_number(operand) : !is_tensor(operand);
  };
  const auto has_value = [&](const Schema::Parameter& parameter) {
    return parameter.default_value || parameter.is_optional ||
           std::ranges::count(operands, parameter.name, &Operand::name) > 0;
  };
  return std::ranges::all_of(operands, has_place) &&
         std::ranges::all_of(schema.parameters, has_value);
}

// Those with graphs or a generator's state among their arguments are not ATen's.
std::optional<NamedOperator> find_plain(std::string_view name) {
  const std::optional<NamedOperator> found = find_operator(name);
  return found && !found->op->has(kHigherOrder | kRandom) && found->form != Form::Out
             ? found
             : std::nullopt;
}

// The overload that the file names may be another in limpid: `add.Tensor(x, 1)` is `add.Scalar`,
// and `pow_.Scalar` is `pow_.Tensor_Scalar`. The names and kinds of the operands tell which.
std::optional<NamedOperator> find_overload(const std::string& name,
                                           const std::vector<Operand>& operands) {
  const auto is_format = [](const Operand& operand) {
    return operand.name == "memory_format" && !operand.constant.is_none();
  };
  if (std::ranges::any_of(operands, is_format)) {
    if (const auto found = find_plain(name + ".memory_format")) return found;
  }
  const std::optional<NamedOperator> named = find_plain(name);
  if (named && takes(named->op->schema, operands)) return named;
  const std::optional<NamedOperator> relative = named ? named : find_plain(stem(name));
  const std::string_view wanted = stem(relative ? relative->op->name(relative->form) : name);
  for (const Operator* op : all_operators()) {
    for (const Form form : {op->plain_form, Form::Fresh, Form::InPlace}) {
      if (stem(op->name(form)) != wanted) continue;
      const std::optional<NamedOperator> found = find_plain(op->name(form));
      if (found && takes(found->op->schema, operands)) return found;
    }
  }
  return named;
}

// Such a number counts for less than any tensor when dtypes are promoted.
Tensor wrapped(const Scalar& number, const Arguments& operands) {
  DType dtype = number.is_floating() ? kFloat32 : number.dtype();
  for (const Argument& operand : operands) {
    const Tensor* tensor = std::get_if<Tensor>(&operand.value());
    if (tensor == nullptr || !can_cast(number.dtype(), tensor->dtype())) continue;
    dtype = tensor->dtype();
    break;
  }
  return full({}, number, TensorOptions(dtype).device(call_device));
}

Node::Strides use_of_strides(const NamedOperator& found) {
  const std::string_view name = stem(found.op->schema.name);
  if (is_among(name, {"view", "view_as", "as_strided", "as_strided_scatter", "reshape",
                      "reshape_as", "flatten", "ravel", "contiguous", "resize_"})) {
    return Node::Reads;
  }
  const bool is_fresh = name == "clone" || (found.form == Form::Fresh && !found.op->composite);
  return is_fresh ? Node::Ignores : Node::PassesOn;
}

void bind_to(Node& node, const NamedOperator& found) {
  const Schema& schema = found.op->schema;
  node.name = found.op->name(found.form);
  arrange_operands(node, schema);
  std::vector<std::size_t> numbers;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (schema.parameters[i].is_tensor && is_number(node.operands[i])) numbers.push_back(i);
  }
  const bool is_factory = std::ranges::none_of(schema.parameters, &Schema::Parameter::is_tensor);
  node.strides = use_of_strides(found);
  node.function = [name = node.name, numbers, is_factory](Arguments& operands) {
    for (const std::size_t i : numbers) operands[i] = wrapped(operands[i].to<Scalar>(), operands);
    if (is_factory && call_device.is_external()) {
      return Arguments{ops::with_options(TensorOptions().device(call_device),
                                         [&] { return call_by_name(name, operands).at(0); })};
    }
    const std::vector<Tensor> results = call_by_name(name, operands);
    return Arguments(results.begin(), results.end());
  };
}

// The operands of an operator that another wraps may have no names.
void name_by_position(Node& node, const Schema& schema) {
  for (std::size_t i = 0; i < std::min(node.operands.size(), schema.parameters.size()); ++i) {
    if (node.operands[i].name.empty()) node.operands[i].name = schema.parameters[i].name;
  }
}

// Makes a bound node write its result to `out`, whose dtype stands in for one that is left open.
void write_to(Node& node, Operand out) {
  const auto dtype =
      std::ranges::find(node.operands, "dtype", &Operand::name) - node.operands.begin();
  node.operands.push_back(std::move(out));
  node.function = [function = std::move(node.function), dtype](Arguments& operands) {
    const Tensor target = operands.back().to<Tensor>();
    Arguments others(operands.begin(), operands.end() - 1);
    if (dtype < std::ssize(others) && others[dtype].is_none()) others[dtype] = target.dtype();
    const Arguments results = function(others);
    require(results.size() == 1, "expected one result for `out`, got {}", results.size());
    return Arguments{assign_out(target, results[0].to<Tensor>())};
  };
}

}  // namespace

void arrange_operands(Node& node, const Schema& schema) {
  name_by_position(node, schema);
  std::vector<Operand> arranged;
  for (const Schema::Parameter& parameter : schema.parameters) {
    const auto given = std::ranges::find(node.operands, parameter.name, &Operand::name);
    const bool is_given = given != node.operands.end();
    const bool is_none = is_given && given->kind == Operand::Constant && given->constant.is_none();
    if (is_given && !(is_none && parameter.default_value)) {
      arranged.push_back(*given);
    } else if (parameter.default_value || parameter.is_optional) {
      arranged.push_back(
          {.constant = parameter.default_value.value_or(Argument()), .name = parameter.name});
    } else {
      throw Unsupported{text("{} without `{}`", node.name, parameter.name)};
    }
    // The file does not say what an empty list is a list of.
    Operand& last = arranged.back();
    if (last.kind == Operand::Tensors && last.items.empty()) last.kind = Operand::Integers;
  }
  for (const Operand& operand : node.operands) {
    if (std::ranges::count(arranged, operand.name, &Operand::name) > 0 || may_be_dropped(operand))
      continue;
    throw Unsupported{text("{} with `{}`", node.name, operand.name)};
  }
  node.operands = std::move(arranged);
}

bool bind_operator(Node& node) {
  if (const auto named = find_plain(node.name)) name_by_position(node, named->op->schema);
  if (const auto found = find_overload(node.name, node.operands)) {
    bind_to(node, *found);
    return true;
  }
  if (node.operands.empty() || node.operands.back().name != "out") return false;
  const auto found = find_overload(node.name, {node.operands.begin(), node.operands.end() - 1});
  if (!found) return false;
  Operand out = std::move(node.operands.back());
  node.operands.pop_back();
  bind_to(node, *found);
  write_to(node, std::move(out));
  return true;
}

// Autocast either casts every floating operand to the dtype of the result, or leaves the operator
// to promote them to it. So the file's own dtypes say which casts it made, on any device.
void autocast(Node& node, DType result) {
  const std::optional<NamedOperator> found = find_operator(node.name);
  const bool names_dtype = std::ranges::any_of(node.operands, [](const Operand& operand) {
    return std::holds_alternative<DType>(operand.constant.value());
  });
  if (!found || names_dtype) return;
  const bool is_norm = node.name.find("_norm") != std::string::npos;  // It keeps wider weights.
  if (found->form == Form::InPlace && !is_norm) return;
  const auto cast = [result](const Tensor& tensor) {
    const bool is_eligible = tensor.defined() && tensor.is_floating_point() &&
                             tensor.dtype() != kFloat64 && tensor.dim() > 0;
    return is_eligible ? tensor.to(result) : tensor;
  };
  node.function = [function = std::move(node.function), cast, is_norm](Arguments& operands) {
    for (Argument& operand : operands) {
      if (const auto* tensor = std::get_if<Tensor>(&operand.value())) {
        if (!is_norm || &operand == operands.data() || detail::is_half(tensor->dtype()))
          operand = cast(*tensor);
      } else if (const auto* list = std::get_if<std::vector<Tensor>>(&operand.value())) {
        std::vector<Tensor> tensors;
        std::ranges::transform(*list, std::back_inserter(tensors), cast);
        operand = tensors;
      }
    }
    return function(operands);
  };
}

}  // namespace limpid::pt2
