// Binds a node to an operator of the registry, by the names of its arguments.
#include <limpid/dispatch/registry.h>
#include <limpid/ops/functions/creation.h>
#include "core/check.h"
#include "interop/pt2/binding.h"

#include <algorithm>

namespace limpid::pt2 {
namespace {

using Names = std::initializer_list<std::string_view>;

bool is_among(std::string_view name, Names names) { return std::ranges::count(names, name) > 0; }

// "add_.Tensor" gives "add".
std::string_view stem(std::string_view name) {
  name = name.substr(0, name.find('.'));
  return name.substr(0, name.size() - (name.ends_with('_') ? 1 : 0));
}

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

// limpid has overloads of their own for a memory format, and for a number that stands for a tensor,
// as in `add.Tensor(x, 1)`.
std::string overload_for(const Node& node) {
  const auto is_format = [](const Operand& operand) {
    return operand.name == "memory_format" && !operand.constant.is_none();
  };
  const std::string with_format = node.name + ".memory_format";
  if (std::ranges::any_of(node.operands, is_format) && find_operator(with_format))
    return with_format;
  const auto is_other = [](const Operand& operand) {
    return operand.name == "other" && is_number(operand);
  };
  const std::size_t at = node.name.find(".Tensor");
  if (at == std::string::npos || std::ranges::none_of(node.operands, is_other)) return node.name;
  const std::string scalar = std::string(node.name).replace(at, 7, ".Scalar");
  return find_operator(scalar) ? scalar : node.name;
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
  return full({}, number, dtype);
}

Node::Strides use_of_strides(const NamedOperator& found) {
  const std::string_view name = stem(found.op->schema.name);
  if (is_among(name, {"view", "view_as", "as_strided", "as_strided_scatter", "reshape",
                      "reshape_as", "flatten", "ravel", "contiguous", "resize"})) {
    return Node::Reads;
  }
  const bool is_fresh = name == "clone" || (found.form == Form::Fresh && !found.op->composite);
  return is_fresh ? Node::Ignores : Node::PassesOn;
}

}  // namespace

void arrange_operands(Node& node, const Schema& schema) {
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
  const std::string name = overload_for(node);
  const std::optional<NamedOperator> found = find_operator(name);
  // Those with graphs or a generator's state among their arguments are not ATen's.
  if (!found || found->op->has(kHigherOrder | kRandom) || found->form == Form::Out) return false;
  node.name = name;
  arrange_operands(node, found->op->schema);
  std::vector<std::size_t> numbers;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    if (found->op->schema.parameters[i].is_tensor && is_number(node.operands[i]))
      numbers.push_back(i);
  }
  node.strides = use_of_strides(*found);
  node.function = [name, numbers](Arguments& operands) {
    for (const std::size_t i : numbers) operands[i] = wrapped(operands[i].to<Scalar>(), operands);
    const std::vector<Tensor> results = call_by_name(name, operands);
    return Arguments(results.begin(), results.end());
  };
  return true;
}

// Autocast either casts every floating operand to the dtype of the result, or leaves the operator
// to promote them to it. So the file's own dtypes say which casts it made, on any device.
void autocast(Node& node, DType result) {
  const std::optional<NamedOperator> found = find_operator(node.name);
  const bool names_dtype = std::ranges::any_of(node.operands, [](const Operand& operand) {
    return std::holds_alternative<DType>(operand.constant.value());
  });
  if (!found || !is_floating(result) || names_dtype) return;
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
