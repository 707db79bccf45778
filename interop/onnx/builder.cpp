#include "interop/onnx/builder.h"

#include "core/check.h"
#include "dispatch/handlers.h"
#include "graph/sizes/generalize.h"

#include <utility>

namespace limpid::to_onnx {

void Builder::reserve(const std::string& name) {
  require(!name.empty(), "expected a name for each input, output and weight, got an empty one");
  require(names_.insert(name).second,
          "`{}` names two of the inputs, outputs and weights; rename one", name);
}

bool Builder::is_steady(std::optional<std::uint64_t> value) {
  if (answers_ == nullptr) return value.has_value();
  const std::size_t question = questions_++;
  if (question == answers_->size()) {
    answers_->push_back(value);
  } else if ((*answers_)[question] && (*answers_)[question] != value) {
    answers_->resize(question);
    answers_->emplace_back();
  }
  return (*answers_)[question].has_value();
}

bool Builder::are_steady(const Dims& values) {
  return is_steady(sizes::Digest().add(values).value);
}

std::string Builder::fresh_name(std::string_view stem) {
  while (true) {
    std::string name = text("{}_{}", stem, count_++);
    if (!names_.contains(name)) return name;
  }
}

Value Builder::add_input(const std::string& name, const Spec& spec) {
  return model_.main.inputs.emplace_back(Value{this, name, spec.dtype, spec.sizes});
}

Value Builder::add_weight(const std::string& name, const Tensor& tensor) {
  model_.initializers[name] = tensor;
  return {this, name, tensor.dtype(), tensor.sizes()};
}

void Builder::add_output(const std::string& name, const Value& value) {
  const Value output{this, name, value.dtype, value.sizes};
  model_.main.nodes.push_back({"Identity", fresh_name("Identity"), {value}, {output}});
  model_.main.outputs.push_back(output);
}

Value Builder::constant(const Tensor& tensor) { return add_weight(fresh_name("literal"), tensor); }

Value Builder::shared_constant(const Tensor& tensor) {
  if (has_dynamic_sizes()) return constant(tensor);  // Two may be equal at these sizes only.
  std::string key = to_string(tensor.spec());
  if (tensor.numel() > 0) key.append(detail::data<char>(tensor), tensor.nbytes());
  Value& known = by_contents_[key];
  if (!known) known = constant(tensor);
  return known;
}

Value Builder::number(const Scalar& number, DType dtype) {
  const Tensor tensor = detail::allocate({Dims(), dtype});
  visit_dtype(dtype, [&]<class T>(T) { *detail::data<T>(tensor) = number.to<T>(); });
  return shared_constant(tensor);
}

Value Builder::integers(const Dims& list) {
  const Tensor tensor = detail::allocate({Dims(list.size()), kInt64});
  std::ranges::copy(list, detail::data<int64_t>(tensor));
  return shared_constant(tensor);
}

Values Builder::node(const char* type, Values inputs, Values results, Attributes attributes) {
  for (Value& result : results) {
    result.builder = this;
    result.name = fresh_name(scope + type);
  }
  block_->nodes.push_back(
      {type, results[0].name, std::move(inputs), results, std::move(attributes)});
  return results;
}

std::shared_ptr<Block> Builder::block(Values inputs,
                                      detail::FunctionRef<Values(const Values&)> body) {
  for (Value& input : inputs) {
    input.builder = this;
    input.name = fresh_name("argument");
  }
  auto inner = std::make_shared<Block>(Block{.inputs = inputs});
  Block* outer = std::exchange(block_, inner.get());
  // An output must be made in the block itself, and may be listed only once.
  for (const Value& output : body(inputs)) {
    inner->outputs.push_back(node("Identity", {output}, {output})[0]);
  }
  block_ = outer;
  return inner;
}

}  // namespace limpid::to_onnx
